"""Slurm pools: mirroring a cluster, and handing it jobs. All of it runs on the `slurm` queue."""
