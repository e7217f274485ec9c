#!/bin/bash
#SBATCH -n1
kill -SEGV $$
