#!/bin/bash
#SBATCH -N2 -n2
# The tasks start no child: one forked just after the signal would keep Slurm's step open.
mkfifo idle
srun bash -c 'trap "echo caught; exit 0" USR1; : > ready-$SLURM_PROCID; while :; do read -t .1 <> idle; done' &
until [ -e ready-0 -a -e ready-1 ]; do sleep .1; done
sleep .5 # Slurm's srun passes a signal on only to tasks whose start it has heard of.
kill -USR1 $!
wait $!; echo $?
