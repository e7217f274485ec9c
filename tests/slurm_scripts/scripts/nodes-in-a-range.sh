#!/bin/bash
#SBATCH --nodes=1-2
echo "$SLURM_JOB_NUM_NODES $SLURM_JOB_NODELIST"
