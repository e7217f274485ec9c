#!/bin/bash
#TEST ordered
#SBATCH -N2 -n2
srun sh -c 'exit $((SLURM_PROCID * 3))'; echo $?
srun -N1 -n1 -w node2 sh -c 'kill -KILL $$'; echo $?
srun no-such-program 2>/dev/null; echo $?
touch closed; srun ./closed 2>/dev/null; echo $?
srun -K sh -c '[ $SLURM_PROCID = 1 ] && exit 2; exec sleep 60' 2>/dev/null; echo $?
srun sh -c 'exit $((SLURM_PROCID * 5))'
