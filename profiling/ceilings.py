"""The most that a job could ask for. The scheduler, which this app never imports, supplies it."""

from collections.abc import Callable

from profiling.series.advice import Ceiling

Lookup = Callable[[int], Ceiling]

_lookup: Lookup | None = None


def register(lookup: Lookup) -> Lookup:
    """Name the function that finds the ceiling for one of the scheduler's job ids."""
    global _lookup
    _lookup = lookup
    return lookup


def of(job_id: int | None) -> Ceiling:
    return _lookup(job_id) if _lookup and job_id else Ceiling()
