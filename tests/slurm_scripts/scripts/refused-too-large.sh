#!/bin/bash
#SBATCH --cpus-per-task=12
true
