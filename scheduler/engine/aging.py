"""Aging: a job left at the default priority gains a point for each whole step that it waits."""

from scheduler.engine.snapshot import Job, Pool

DEFAULT_PRIORITY = 0


def effective_priority(job: Job, pool: Pool, now: float) -> int:
    if job.priority != DEFAULT_PRIORITY or job.submitted_at is None or job.submitted_at > now:
        return job.priority
    return job.priority + min(int((now - job.submitted_at) // pool.aging_step_s), pool.aging_cap)


def reaches_at(job: Job, pool: Pool, priority: int) -> float | None:
    """When aging lifts the job to a priority above its own, or None if it never will."""
    steps = priority - job.priority
    if job.priority != DEFAULT_PRIORITY or job.submitted_at is None or steps > pool.aging_cap:
        return None
    return job.submitted_at + steps * pool.aging_step_s
