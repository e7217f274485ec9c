#!/bin/bash
#SBATCH --mem=100M -w node1
env | grep -E '^(SLURM|ENVIRONMENT|HOSTNAME|TMPDIR)'
