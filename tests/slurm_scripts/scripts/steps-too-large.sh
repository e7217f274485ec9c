#!/bin/bash
#TEST ordered
#SBATCH -N2 -n2
srun -n3 true; echo $?
srun -N3 -n3 true; echo $?
srun -n1 -N1 -c2 true; echo $?
srun -N1 -n1 -w gpu1 true; echo $?
srun sh -c 'echo step $SLURM_STEP_ID'
