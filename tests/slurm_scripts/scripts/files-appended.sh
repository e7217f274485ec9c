#!/bin/bash
#TEST ordered before='echo earlier > kept.out; echo earlier > kept.err'
#SBATCH -o kept.out -e kept.err --open-mode=append
echo later
