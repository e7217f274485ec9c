#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=2 --cpus-per-task=3 --mem-per-cpu=50M --job-name=wren
env | grep ^SLURM
