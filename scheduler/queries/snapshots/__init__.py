"""Rows, read into what the engine works on."""

from scheduler.queries.snapshots.cache import QueueCache, Stored
from scheduler.queries.snapshots.jobs import of_jobs, of_rows, still_queued
from scheduler.queries.snapshots.pools import (
    array_caps,
    build_snapshot,
    dataset_problems,
    nodes,
    rules,
)
from scheduler.queries.snapshots.running import RunningCache

__all__ = [
    "QueueCache",
    "RunningCache",
    "Stored",
    "array_caps",
    "build_snapshot",
    "dataset_problems",
    "nodes",
    "of_jobs",
    "of_rows",
    "rules",
    "still_queued",
]
