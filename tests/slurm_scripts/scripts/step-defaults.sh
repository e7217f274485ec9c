#!/bin/bash
#SBATCH -N2 -c2
srun sh -c 'echo "a $SLURM_PROCID of $SLURM_NTASKS on $SLURMD_NODENAME"'
srun -w node2 sh -c 'echo "b $SLURM_PROCID of $SLURM_NTASKS on $SLURMD_NODENAME"'
srun -N1 sh -c 'echo "c $SLURM_PROCID of $SLURM_NTASKS"'
