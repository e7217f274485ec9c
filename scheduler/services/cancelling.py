"""Cancelling jobs, one or many, in whatever state they are. The caller holds the pool's lock."""

from django.contrib.auth.models import User
from django.db.models import Q
from django.utils import timezone

from core import sql
from scheduler.models import Cause, EventKind, Job, JobState, Pool
from scheduler.models.jobs import JobQuerySet
from scheduler.services import attempts, events, lifecycle
from scheduler.services.lifecycle import Change, Ending, Move


def cancel(pool: Pool, jobs: JobQuerySet, *, by: User, cause: Cause = Cause.CANCELLED) -> None:
    """Cancel those of the jobs that have no final ending.

    A job that has processes, or that an outside system has, is only told to stop. It keeps its
    state and its resources until it is known to be gone.
    """
    # These may be thousands, and need no instances.
    waiting = Q(state=JobState.QUEUED, external=None)
    idle = list(jobs.filter(waiting).values_list("pk", flat=True))
    busy, lost = list[Job](), list[Job]()
    for job in jobs.filter(final=False).exclude(waiting).listed():
        if not job.is_active:
            lost.append(job)
        elif _needs_no_stopping(job):
            idle.append(job.pk)
        else:
            busy.append(job)

    ending = Ending(JobState.CANCELLED, cause, timezone.now())
    attempts.end_at_once(sorted(idle), ending, by=by)
    lifecycle.apply(Move.END, [Change(job.pk, ending=_as_lost(job, cause)) for job in lost], by=by)
    untold = [job for job in busy if not job.cancel_requested]
    sql.update_all(Job, [job.pk for job in untold], cancel_requested=True)
    events.record(untold, EventKind.STOPPING, "Told to stop", by=by, cause=cause)
    attempts.stop(pool, [job.pk for job in busy + lost], cause)


def _needs_no_stopping(job: Job) -> bool:
    kind = job.pool.kind
    return kind.take_back(job) if job.is_queued else not kind.runs_commands


def _as_lost(job: Job, cause: Cause) -> Ending:
    """A lost job ended when it was lost, however much later it is cancelled."""
    lost = attempts.ending_of(job)
    return Ending(JobState.CANCELLED, cause, lost.at, detail=f"it had been lost ({lost.detail})")
