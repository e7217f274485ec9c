#!/bin/bash -l
#SBATCH -n2
python3 -c 'import subprocess; subprocess.run(["srun", "echo", "task"])'
[ "$SLURM_TASK_PID" = $$ ] && echo "it knows itself"
