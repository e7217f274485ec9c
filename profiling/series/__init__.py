"""Pure: Slurm's schemas, line protocol, summaries and advice."""
