#!/bin/bash
#TEST before='mkdir inner'
#SBATCH --chdir=inner
echo "$PWD $SLURM_SUBMIT_DIR"
