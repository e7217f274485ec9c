#!/bin/bash
#SBATCH -N2
srun bash -c 'trap "echo caught; exit 0" USR2; touch ready-$SLURM_PROCID; while :; do sleep 60 & wait; done' 2>/dev/null &
until [ -e ready-0 -a -e ready-1 ]; do sleep .1; done
scancel -s USR2 "$SLURM_JOB_ID"
wait $!; echo "script goes on"
