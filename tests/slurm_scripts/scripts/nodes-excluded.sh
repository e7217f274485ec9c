#!/bin/bash
#SBATCH --exclude=node1
echo "$SLURMD_NODENAME"
