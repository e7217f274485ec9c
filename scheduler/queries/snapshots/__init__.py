"""Rows, read into what the engine works on."""

from scheduler.queries.snapshots.cache import QueueCache, Stored
from scheduler.queries.snapshots.jobs import of_jobs
from scheduler.queries.snapshots.pools import build_snapshot, dataset_problems, nodes, rules

__all__ = [
    "QueueCache",
    "Stored",
    "build_snapshot",
    "dataset_problems",
    "nodes",
    "of_jobs",
    "rules",
]
