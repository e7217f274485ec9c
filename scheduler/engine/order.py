"""The order of a queue: by effective priority, then fair share, then age, then id."""

from collections.abc import Mapping, Sequence

from scheduler.engine.aging import effective_priorities
from scheduler.engine.snapshot import Job, Pool

SortKey = tuple[int, int, float, int]
"""The negated effective priority, the owner's rank, the submission time and the id."""

Ranks = Mapping[str, int]
"""Each owner's fair-share rank, from 1. An owner without one counts as 0, and goes first."""


def sort_key(job: Job, pool: Pool, now: float, ranks: Ranks) -> SortKey:
    """Return the job's key. The job with the lowest goes first."""
    [priority], [rank], [submitted_at], [job_id] = _key_columns([job], pool, now, ranks)
    return priority, rank, submitted_at, job_id


def key_within_tier(job: Job, ranks: Ranks) -> tuple[int, float, int]:
    """Return the key without the priority, which is quicker where all jobs have the same."""
    return ranks.get(job.owner, 0), job.submitted_at or 0, job.id


def sort_keys(jobs: Sequence[Job], pool: Pool, now: float, ranks: Ranks) -> list[SortKey]:
    return list(zip(*_key_columns(jobs, pool, now, ranks), strict=True))


def sort(jobs: Sequence[Job], pool: Pool, now: float, ranks: Ranks) -> list[Job]:
    return _sorted_by(jobs, *_key_columns(jobs, pool, now, ranks))


def sort_keeping_ties(jobs: Sequence[Job], pool: Pool, now: float, ranks: Ranks) -> list[Job]:
    """Sort with the given order in place of age, since a site's filter may have chosen it."""
    priorities, owner_ranks, _, _ = _key_columns(jobs, pool, now, ranks)
    return _sorted_by(jobs, priorities, owner_ranks)


def _key_columns(
    jobs: Sequence[Job], pool: Pool, now: float, ranks: Ranks
) -> tuple[list[int], list[int], list[float], list[int]]:
    """Define the order: each part of the key, for all jobs."""
    return (
        [-priority for priority in effective_priorities(jobs, pool, now)],
        [ranks.get(job.owner, 0) for job in jobs] if ranks else [0] * len(jobs),
        [job.submitted_at or 0 for job in jobs],
        [job.id for job in jobs],
    )


def _sorted_by(jobs: Sequence[Job], *columns: Sequence[float]) -> list[Job]:
    # A stable sort for each column, the last first, is much quicker than comparing tuples.
    indexes = list(range(len(jobs)))
    for column in reversed(columns):
        indexes.sort(key=column.__getitem__)
    return [jobs[index] for index in indexes]
