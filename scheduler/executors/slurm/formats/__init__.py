"""What Slurm's commands print and take. No Django, no database, no clock, and no process."""
