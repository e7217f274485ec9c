#!/bin/bash
#SBATCH -o /dev/null
echo nothing
touch done
