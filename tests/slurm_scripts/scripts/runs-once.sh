#!/bin/bash
#TEST ordered
#SBATCH --nodes=2
echo "prepared on $SLURMD_NODENAME" >> once.txt
scontrol show hostnames "$SLURM_JOB_NODELIST"
scontrol show hostnames | head -n 1
scontrol show hostname 'a[08-10],b'
scontrol show hostlist a1,a2,a3,b7
