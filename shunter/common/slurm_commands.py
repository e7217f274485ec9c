"""Those of Slurm's commands that Shunter stands in for."""

SLURM_COMMANDS = ("sbatch", "srun", "squeue", "sacct", "scancel", "scontrol", "sinfo")
