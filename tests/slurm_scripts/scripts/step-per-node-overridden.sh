#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2
srun --ntasks-per-node=1 sh -c 'echo "$SLURM_PROCID of $SLURM_NTASKS on $SLURMD_NODENAME"'
