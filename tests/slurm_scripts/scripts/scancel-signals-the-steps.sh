#!/bin/bash
#SBATCH -N2
# The tasks start no child: one forked just after the signal would keep Slurm's step open.
mkfifo idle
srun bash -c 'trap "echo caught; exit 0" USR2; : > ready-$SLURM_PROCID; while :; do read -t .1 <> idle; done' 2>/dev/null &
until [ -e ready-0 -a -e ready-1 ]; do sleep .1; done
scancel -s USR2 "$SLURM_JOB_ID"
wait $!; echo "script goes on"
