#!/bin/bash
#TEST before='mkdir logs; echo fed > in.txt'
#SBATCH -J rook -o logs/%x-%8j-100%%.out -e logs/%x-%a-%t-%n-%s.err -i in.txt
cat
echo error >&2
grep -c fed logs/rook-*.out
