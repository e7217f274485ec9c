#!/bin/bash
#SBATCH --partition=nowhere
true
