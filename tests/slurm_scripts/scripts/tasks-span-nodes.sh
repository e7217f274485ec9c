#!/bin/bash
#SBATCH --ntasks=12
echo "$SLURM_JOB_NUM_NODES $SLURM_NTASKS"
srun sh -c 'echo task $SLURM_PROCID'
