"""Cancelling jobs, one or many, in whatever state they are. The caller holds the pool's lock."""

from collections.abc import Iterable

from django.contrib.auth.models import User
from django.utils import timezone

from core import sql
from scheduler.models import Cause, EventKind, Job, JobState, Pool
from scheduler.services import attempts, events, lifecycle
from scheduler.services.lifecycle import Change, Ending, Move


def cancel(pool: Pool, jobs: Iterable[Job], *, by: User, cause: Cause = Cause.CANCELLED) -> None:
    """Cancel those of the jobs that have no final ending.

    A job that has processes, or that an outside system has, is only told to stop. It keeps its
    state and its resources until it is known to be gone.
    """
    idle, busy, lost = list[Job](), list[Job](), list[Job]()
    for job in jobs:
        if job.is_queued:
            (idle if pool.kind.take_back(job) else busy).append(job)
        elif job.is_running:
            (busy if pool.kind.runs_commands else idle).append(job)
        elif not job.final:
            lost.append(job)

    ending = Ending(JobState.CANCELLED, cause, timezone.now())
    attempts.end_at_once([job.pk for job in idle], ending, by=by)
    lifecycle.apply(Move.END, [Change(job.pk, ending=_as_lost(job, cause)) for job in lost], by=by)
    untold = [job for job in busy if not job.cancel_requested]
    sql.update_all(Job, [job.pk for job in untold], cancel_requested=True)
    events.record(untold, EventKind.STOPPING, "Told to stop", by=by, cause=cause)
    attempts.stop(pool, [job.pk for job in busy + lost], cause)


def _as_lost(job: Job, cause: Cause) -> Ending:
    """A lost job ended when it was lost, however much later it is cancelled."""
    lost = attempts.ending_of(job)
    return Ending(JobState.CANCELLED, cause, lost.at, detail=f"it had been lost ({lost.detail})")
