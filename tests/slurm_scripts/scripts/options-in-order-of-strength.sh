#!/bin/bash
#TEST before='export SBATCH_JOB_NAME=variable SBATCH_OUTPUT=variable.out' options='-o typed.out -c3'
#TEST arguments='"two words" --flag'
#SBATCH -J line -o line.out -c 2
echo "$SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $# [$1] [$2]"
