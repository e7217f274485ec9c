#!/bin/bash
#SBATCH -N2 -n3 --mem=1G --open-mode=append
env | grep -E '^SLURM_(NTASKS|NPROCS|TASKS_PER_NODE|NNODES|MEM|CPUS_PER_TASK)'
