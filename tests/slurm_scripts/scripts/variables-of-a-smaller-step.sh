#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 -c2 --mem-per-cpu=50M
srun true
srun -N1 -n1 -c2 -w node2 -J inner sh -c 'env | grep ^SLURM'
