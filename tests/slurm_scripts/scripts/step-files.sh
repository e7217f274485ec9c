#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 -J lark
srun -o whole-%J.out -e whole-%x-%s.err sh -c 'echo out $SLURM_PROCID; echo err >&2'
srun -o node-%n.out sh -c 'echo task $SLURM_PROCID; echo err >&2'
srun -l -o labelled-%2t.out echo hello
srun -o none echo nothing
mkdir there; srun -N1 -n1 -D there pwd
