#!/bin/bash
#SBATCH --nodes=-2 --ntasks=4
echo "$SLURM_NTASKS tasks on at most two nodes: $((SLURM_JOB_NUM_NODES <= 2))"
