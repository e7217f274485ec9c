"""Slurm's names for nodes and networks. Pure: no Django, no database, no clock."""
