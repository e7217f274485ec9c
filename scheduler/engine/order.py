"""The order of a queue: by effective priority, then fair share, then age, then id.

Under `short_first`, expected run time comes before age, and a job that has waited out the guard
goes first in its tier.
"""

from collections.abc import Mapping, Sequence

from scheduler.engine.aging import effective_priorities
from scheduler.engine.snapshot import NEVER, Job, Pool

SortKey = tuple[int, int, int, float, int]
"""The negated effective priority, the owner's rank, the run time, the submission and the id."""

Ranks = Mapping[str, int]
"""Each owner's fair-share rank, from 1. An owner without one counts as 0, and goes first."""

GUARDED = -1
"""The rank of a job that has waited out the guard."""


def guarded_at(job: Job, pool: Pool) -> float:
    """Return the time from which shorter jobs may no longer pass it."""
    return (
        job.submitted_at + pool.guard_s
        if pool.short_first and job.submitted_at is not None
        else NEVER
    )


def sort_key(job: Job, pool: Pool, now: float, ranks: Ranks) -> SortKey:
    """Return the job's key. The job with the lowest goes first."""
    [priority] = effective_priorities([job], pool, now)
    return -priority, *key_within_tier(job, pool, now, ranks)


def key_within_tier(job: Job, pool: Pool, now: float, ranks: Ranks) -> tuple[int, int, float, int]:
    """Return the key without the priority, which is quicker where all jobs have the same."""
    rank, run_time = ranks.get(job.owner, 0), 0
    if pool.short_first:
        rank, run_time = (GUARDED, 0) if now >= guarded_at(job, pool) else (rank, job.expected_s)
    return rank, run_time, job.submitted_at or 0, job.id


def sort_keys(jobs: Sequence[Job], pool: Pool, now: float, ranks: Ranks) -> list[SortKey]:
    return list(zip(*_key_columns(jobs, pool, now, ranks), strict=True))


def sort(jobs: Sequence[Job], pool: Pool, now: float, ranks: Ranks) -> list[Job]:
    return _sorted_by(jobs, *_key_columns(jobs, pool, now, ranks))


def sort_keeping_ties(jobs: Sequence[Job], pool: Pool, now: float, ranks: Ranks) -> list[Job]:
    """Sort with the given order in place of age, since a site's filter may have chosen it."""
    priorities, owner_ranks, run_times, _, _ = _key_columns(jobs, pool, now, ranks)
    return _sorted_by(jobs, priorities, owner_ranks, run_times)


def _key_columns(
    jobs: Sequence[Job], pool: Pool, now: float, ranks: Ranks
) -> tuple[list[int], list[int], list[int], list[float], list[int]]:
    """Return each part of the key, for all jobs."""
    owner_ranks = [ranks.get(job.owner, 0) for job in jobs] if ranks else [0] * len(jobs)
    run_times = [0] * len(jobs)
    for index, job in enumerate(jobs if pool.short_first else ()):
        owner_ranks[index], run_times[index], _, _ = key_within_tier(job, pool, now, ranks)
    return (
        [-priority for priority in effective_priorities(jobs, pool, now)],
        owner_ranks,
        run_times,
        [job.submitted_at or 0 for job in jobs],
        [job.id for job in jobs],
    )


def _sorted_by(jobs: Sequence[Job], *columns: Sequence[float]) -> list[Job]:
    # A stable sort for each column, the last first, is much quicker than comparing tuples.
    indexes = list(range(len(jobs)))
    for column in filter(any, reversed(columns)):
        indexes.sort(key=column.__getitem__)
    return [jobs[index] for index in indexes]
