"""Rows, read into what the engine works on."""

from scheduler.queries.snapshots.jobs import of_jobs
from scheduler.queries.snapshots.memory import Memory, Stored
from scheduler.queries.snapshots.pools import around, dataset_problems, nodes, rules

__all__ = ["Memory", "Stored", "around", "dataset_problems", "nodes", "of_jobs", "rules"]
