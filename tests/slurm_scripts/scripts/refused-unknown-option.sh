#!/bin/bash
#SBATCH --no-such-option
true
