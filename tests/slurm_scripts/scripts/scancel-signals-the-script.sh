#!/bin/bash
#SBATCH -n1
trap 'echo saved; kill $!; exit 0' USR1
sleep 60 &
scancel --batch --signal=USR1 "$SLURM_JOB_ID"
wait
