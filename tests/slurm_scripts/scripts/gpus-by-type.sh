#!/bin/bash
#SBATCH -p gpu --gres=gpu:a100:2 --ntasks-per-gpu=2 --mem-per-cpu=100M -C nvlink
env | grep -E '^(SLURM_(NTASKS|CPUS_ON|GPUS|JOB_GPUS|MEM)|CUDA_VISIBLE)'
