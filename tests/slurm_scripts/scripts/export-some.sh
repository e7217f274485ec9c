#!/bin/bash
#TEST before='export KEPT=1 LEFT=2'
#SBATCH --export=KEPT,SET=3
echo "[$KEPT] [$LEFT] [$SET]"
export LATER=4
srun /bin/sh -c 'echo "[$KEPT] [$LEFT] [$SET] [$LATER]"'
srun --export=ALL,MORE=5 sh -c 'echo "[$LATER] [$MORE]"'
