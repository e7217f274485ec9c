#!/bin/bash
#SBATCH -o /dev/null
note() { sbatch --parsable -o /dev/null "${@:2}" --wrap "$1"; }
good=$(note 'sleep 1; touch good')
bad=$(note 'sleep 1; touch bad; exit 1')
note 'ls good bad > mixed' -d "afterok:$good,afternotok:$bad"
note 'ls good > either' -d "afterok:$bad?afterok:$good"
note 'sleep 1; echo 1 >> turns' -J same -d singleton
note 'echo 2 >> turns; cp turns turns-seen' -J same -d singleton
first=$(note 'sleep $SLURM_ARRAY_TASK_ID; touch made-$SLURM_ARRAY_TASK_ID' -a 0-1)
note 'ls made-$SLURM_ARRAY_TASK_ID > saw-$SLURM_ARRAY_TASK_ID' -a 0-1 -d "aftercorr:$first"
note 'ls made-* > saw-all' -d "afterok:$first"
