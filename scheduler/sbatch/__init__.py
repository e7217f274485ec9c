"""What a Slurm batch script asks for. The commands and the server share this, so it has no Django.

Options are kept as sbatch's long names, without dashes, with their values as they were typed.
"""
