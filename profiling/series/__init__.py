"""Slurm's schemas, line protocol, summaries and advice. Nothing here uses Django."""
