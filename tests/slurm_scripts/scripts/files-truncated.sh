#!/bin/bash
#TEST ordered before='echo earlier and longer > new.out'
#SBATCH -o new.out
echo later
echo error >&2
echo last
