#!/bin/bash
#TEST ordered
#SBATCH -J heron -N2 -c2 -t 90 --mem=1G --comment=fishing
held=$(sbatch --parsable --hold -J a-rather-long-name -a 2-6%2 -t 1-2 --wrap true)
squeue -j "$held"
squeue -h -r -j "$held" -o '%i|%K|%F|%T|%r|%l|%L|%S'
squeue -u "$USER" -t R -o '%.10A %8j|%.4C %m %l %D %N %B %k %P %Z'
squeue --me -n heron -O JobID:8,Name:.10,State,NumNodes:,Partition
squeue -j 79999; echo $?
scancel "${held}_[2-3]"
squeue -h -t PD -o '%i'
scancel --state=PENDING --user="$USER"
squeue -h -o %j
sinfo -p gpu
sinfo -h -N -p main -o '%N %c %m %C %T'
sinfo -h -p gpu -o '%R %f %F'
scontrol show job "$SLURM_JOB_ID" | grep -oE '\b(JobName|JobState|NumNodes|NumCPUs|TimeLimit|WorkDir|StdOut|Partition|BatchHost)=\S+'
