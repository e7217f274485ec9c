#!/bin/bash
#SBATCH -n1
for n in 1 2; do
  srun -Q --exclusive -n1 sh -c 'mkdir busy && sleep .5 && rmdir busy && echo alone' &
done
wait
