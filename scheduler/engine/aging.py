"""Aging: a job left at the default priority gains a point for each whole step that it waits."""

from collections.abc import Iterable

from scheduler.engine.snapshot import Job, Pool

DEFAULT_PRIORITY = 0


def effective_priorities(jobs: Iterable[Job], pool: Pool, now: float) -> list[int]:
    """Return each job's priority, with what it has gained by aging."""
    step_s, cap = pool.aging_step_s, pool.aging_cap
    priorities = []
    for job in jobs:
        priority, since = job.priority, job.submitted_at
        if priority == DEFAULT_PRIORITY and since is not None and since <= now:
            steps = int((now - since) // step_s)
            priority = steps if steps < cap else cap
        priorities.append(priority)
    return priorities


def effective_priority(job: Job, pool: Pool, now: float) -> int:
    return effective_priorities([job], pool, now)[0]


def reaches_at(job: Job, pool: Pool, priority: int) -> float | None:
    """Return when aging lifts the job to a priority above its own, or None if it never will."""
    steps = priority - job.priority
    if job.priority != DEFAULT_PRIORITY or job.submitted_at is None or steps > pool.aging_cap:
        return None
    return job.submitted_at + steps * pool.aging_step_s
