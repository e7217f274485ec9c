#!/bin/bash
#SBATCH -N2 -n2
srun bash -c 'trap "echo caught; exit 0" USR1; touch ready-$SLURM_PROCID; while :; do sleep 60 & wait; done' &
until [ -e ready-0 -a -e ready-1 ]; do sleep .1; done
kill -USR1 $!
wait $!; echo $?
