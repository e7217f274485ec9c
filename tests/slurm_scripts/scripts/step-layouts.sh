#!/bin/bash
#SBATCH -N2 --ntasks-per-node=3
where='echo "$0: $SLURM_PROCID on $SLURMD_NODENAME as $SLURM_NODEID.$SLURM_LOCALID of $SLURM_NTASKS"'
unset SLURM_NTASKS_PER_NODE
srun sh -c "$where" all
srun -n3 sh -c "$where" three
srun -n4 -m cyclic sh -c "$where" cyclic
srun -n1 sh -c "$where" one
srun -N1 -n2 -w node2 sh -c "$where" named
srun -N1 -n1 -r1 sh -c "$where" relative
srun -N1 -n1 -x node1 sh -c "$where" excluded
srun -n2 --ntasks-per-node=1 sh -c "$where" "one each"
srun -N1 -n5 -O -w node1 sh -c "$where" overcommitted
