#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 --mem-per-cpu=50M
srun -o task-%t.out sh -c 'env | grep ^SLURM'
