#!/bin/bash
#SBATCH --dependency=afterok:79998x
true
