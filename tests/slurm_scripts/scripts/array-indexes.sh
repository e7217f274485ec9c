#!/bin/bash
#SBATCH --array=[0-2]%2
samples=(ash birch cedar)
echo "sample=${samples[SLURM_ARRAY_TASK_ID]} line=$((SLURM_ARRAY_TASK_ID + 1))"
python3 -c 'import os; print(os.environ["SLURM_ARRAY_TASK_ID"])'
