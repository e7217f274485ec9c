#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2
for n in 1 2 3 4; do
  srun --exact -N1 -n1 sh -c "touch $n; until [ -e 1 -a -e 2 -a -e 3 -a -e 4 ]; do sleep .1; done; echo \$SLURMD_NODENAME" &
done
wait
