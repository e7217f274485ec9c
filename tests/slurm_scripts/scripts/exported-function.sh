#!/bin/bash
#SBATCH -N2
greet() { echo "hello from $SLURMD_NODENAME in $PWD"; }
export -f greet
mkdir deeper && cd deeper
srun bash -c greet
