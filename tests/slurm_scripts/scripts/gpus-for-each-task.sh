#!/bin/bash
#SBATCH -p gpu -n2 --gpus-per-task=1
echo "script sees $CUDA_VISIBLE_DEVICES of $SLURM_GPUS_ON_NODE"
srun -l sh -c 'echo $CUDA_VISIBLE_DEVICES $SLURM_GPUS_PER_TASK'
