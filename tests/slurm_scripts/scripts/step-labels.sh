#!/bin/bash
#SBATCH -N2 -n12
srun --label sh -c 'echo out; echo err >&2; printf "half "; sleep .2; echo line'
