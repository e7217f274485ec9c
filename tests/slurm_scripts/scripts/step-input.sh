#!/bin/bash
#SBATCH -N2 -n2
seq 50000 | srun -l cksum
echo only | srun -l -i 1 sh -c '[ $SLURM_PROCID = 0 ] || cat'
echo nobody | srun -l -i /dev/null cat
