#!/bin/bash
#SBATCH --job=finch --out %x.%u.log --cpus-per-t 2  # a comment
#SBATCH --partit=main -t1:30 -J "gold finch"
# a comment between them

#SBATCH --tasks-per-node=2
echo "$SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $SLURM_CPUS_ON_NODE $SLURM_NTASKS_PER_NODE"
#SBATCH --cpus-per-task=4
