"""Slurm pools: mirroring a cluster, and handing it jobs. The `slurm` worker runs the commands."""
