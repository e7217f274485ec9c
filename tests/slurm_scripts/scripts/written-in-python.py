#!/usr/bin/env python3
#SBATCH --array=7 --cpus-per-task=2
import os

print(os.environ["SLURM_ARRAY_TASK_ID"], os.environ["SLURM_CPUS_PER_TASK"])
