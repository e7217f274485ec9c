#!/bin/bash
#SBATCH -a 3-9:3 -o part-%A-%3a.out -e part-%A-%3a.err
env | grep ^SLURM_ARRAY_
echo complaint >&2
exit $((SLURM_ARRAY_TASK_ID - 3))
