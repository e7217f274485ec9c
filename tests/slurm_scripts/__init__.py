"""Slurm's scripts and tools in Shunter's own pools, on real workers."""
