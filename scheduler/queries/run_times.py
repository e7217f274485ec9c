"""How long a pool's jobs have really run, and what that says of those that have not ended."""

import hashlib
import statistics
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from functools import cache

from django.db.models import Case, F, Q, QuerySet, TextField, Value, When
from django.db.models.functions import MD5, Coalesce
from django.utils import timezone

from scheduler import engine
from scheduler.engine.run_times import RunTimes
from scheduler.models import Job, JobState, Pool

RUNS_OF_POOL, RUNS_OF_OWNER, MAX_AGE = 5000, 300, timedelta(days=90)
WORK = Case(
    When(Q(name="") & ~Q(command=""), MD5("command")), default=F("name"), output_field=TextField()
)
"""What tells that two jobs of one user do the same: the name, or else the command."""
OWNER = Coalesce("owner__username", "external__account", Value(""), output_field=TextField())


def of_pools(pool_ids: Collection[int]) -> RunTimes:
    recent = Job.objects.filter(pool__in=pool_ids, finished_at__gt=timezone.now() - MAX_AGE)
    return _history(recent.order_by("-finished_at"), RUNS_OF_POOL)


def set_expected(jobs: Iterable[Job]) -> None:
    """Give the unsaved jobs their expected run time, where their pool orders by it."""
    history_of = cache(_of_owner)
    for job in jobs:
        job.expected_s = None
        if job.pool.is_short_first:
            history, seen = history_of(job.pool, Q(owner=job.owner_id)), _as_seen(job)
            job.expected_s = history.expected_s(seen) if history.knows_owner_of(seen) else None


def likely_end(job: Job) -> datetime | None:
    """Return when a running job is likely to end, if such jobs of its owner ran longer."""
    if not (job.is_running and job.started_at and _owner(job)) or job.is_suspended:
        return None
    theirs = Q(owner=job.owner_id) & (Q() if job.owner_id else Q(external__account=_owner(job)))
    lasted_s = (timezone.now() - job.started_at).total_seconds()
    times = _of_owner(job.pool, theirs).alike(_as_seen(job), lasted_s)
    return job.started_at + timedelta(seconds=statistics.median(times)) if times else None


def _of_owner(pool: Pool, theirs: Q) -> RunTimes:
    return _history(pool.jobs.filter(theirs).order_by("-pk"), RUNS_OF_OWNER)


def _history(latest_first: QuerySet[Job], count: int) -> RunTimes:
    ran = latest_first.filter(final=True, started_at__isnull=False).exclude(state=JobState.LOST)
    columns = ("finished_at", "started_at", OWNER, WORK, "time_limit_s")
    history, rows = RunTimes(), list(ran.values_list(*columns)[:count])
    for end, start, owner, work, limit_s in sorted(rows, key=lambda row: row[0]):
        job = engine.Job(0, owner=owner, name=work, time_limit_s=limit_s)
        history.record(job, (end - start).total_seconds())
    return history


def _as_seen(job: Job) -> engine.Job:
    """Return what its kinds go by. Its name is what `WORK` would read."""
    work = job.name or (
        job.command and hashlib.md5(job.command.encode(), usedforsecurity=False).hexdigest()
    )
    return engine.Job(0, owner=_owner(job), name=work, time_limit_s=job.time_limit_s)


def _owner(job: Job) -> str:
    """Return what `OWNER` would read."""
    if job.owner:
        return job.owner.username
    return job.external_job.account if job.external_job else ""
