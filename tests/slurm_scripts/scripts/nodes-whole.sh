#!/bin/bash
#SBATCH --exclusive --mem=0 --nodelist=node2
echo "$SLURMD_NODENAME $SLURM_CPUS_ON_NODE $SLURM_JOB_CPUS_PER_NODE"
srun echo one task
