#!/bin/bash
#SBATCH -p gpu -n2 --gres=gpu:2
for each in a b; do
  srun -n1 --exact --gres=gpu:1 sh -c "echo \$CUDA_VISIBLE_DEVICES; touch $each; until [ -e a -a -e b ]; do sleep .1; done" &
done
wait
srun -n1 sh -c 'echo all: $CUDA_VISIBLE_DEVICES'
