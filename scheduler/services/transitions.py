"""A job's changes of state. The caller holds the pool's lock."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.contrib.auth.models import User
from django.utils import timezone

from core import rows
from core.batches import batches
from core.errors import Conflict
from scheduler.models import Attempt, Event, EventKind, ExternalJob, Job, JobState, Node
from scheduler.services import clusters, profiles, shares, wakeups

NOT_ENDED: dict[str, Any] = {"exit_code": None, "signal": None, "detail": ""}


def move(job: Job, kind: EventKind, text: str, *, by: User | None = None, **fields: Any) -> None:
    """Change the job if it is still in the state that it was read in, and leave an event."""
    if not Job.objects.filter(pk=job.pk, state=job.state).update(**fields):
        raise Conflict(f"Job {job.pk} has just changed. Try again.")
    has_run = job.started_at is not None and "state" in fields
    if has_run and job.state == JobState.LOST and fields["state"] != JobState.QUEUED:
        shares.charge(job, -1)  # It had been charged up to the time that it was given up.
    for name, value in fields.items():
        setattr(job, name, value)
    if has_run:
        shares.charge(job)
        profiles.follow(job)
    note(job, kind, text, by=by)
    wakeups.wake_pool(job.pool_id)


def note(job: Job, kind: EventKind, text: str, *, by: User | None = None) -> None:
    Event.objects.create(job=job, kind=kind, text=text, by=by)


def how_it_ended(state: JobState, exit_code: int | None = None) -> str:
    return f"{state.label} with exit code {exit_code}" if exit_code else state.label


def end(
    job: Job,
    state: JobState,
    *,
    by: User | None = None,
    at: datetime | None = None,
    exit_code: int | None = None,
    signal: int | None = None,
    detail: str = "",
) -> None:
    """End a job that has no process left: one that is queued, a lease, or one whose parts ended."""
    at = at or timezone.now()
    if job.is_running and job.pool.is_lease:
        job.attempts.open().update(ended_at=at, outcome=state, exit_code=exit_code)
    text = how_it_ended(state, exit_code)
    ending = {"finished_at": at, "exit_code": exit_code, "signal": signal, "detail": detail}
    move(job, EventKind.ENDED, text, by=by, state=state, reason=None, held=False, **ending)


def end_many(
    job_ids: Sequence[int],
    state: JobState,
    *,
    at: datetime,
    by: User | None = None,
    detail: str = "",
) -> None:
    """For active jobs that have no attempt. The caller wakes the pool."""
    ending = {"state": state, "finished_at": at, "detail": detail, "reason": None, "held": False}
    for some in batches(job_ids):
        Job.objects.filter(pk__in=some).update(**ending)
    event = {"at": at, "kind": EventKind.ENDED.value, "by_id": by and by.pk, "text": state.label}
    rows.insert(Event, [{"job_id": job_id, **event} for job_id in job_ids])


def stop_attempts(job: Job) -> None:
    """Tell the job's nodes to stop it, also those that are silent now but may return."""
    job.attempts.update(stop=True)
    wakeups.wake_nodes(Node.objects.filter(attempts__in=job.attempts.open()))
    clusters.wake(job.pool.cluster_id)


def settle(changed: Attempt) -> None:
    """Bring a job into line with its attempts, after one of them ended or was found again."""
    job = changed.job
    wakeups.wake_pool(job.pool_id)
    if changed.superseded:
        return
    attempts = list(job.attempts.current()) if job.nodes > 1 else [changed]
    is_going = any(attempt.is_open for attempt in attempts)
    if is_going and changed.outcome not in ("", JobState.SUCCEEDED):
        stop_attempts(job)
    if job.state not in (JobState.RUNNING, JobState.LOST) and not (
        changed.external and job.is_queued
    ):
        return

    if is_going:
        if job.state == JobState.LOST:
            text = "Still running when its node returned"
            move(job, EventKind.FOUND, text, state=JobState.RUNNING, finished_at=None, **NOT_ENDED)
        return

    _conclude(job, attempts)
    if job.state in job.retry_on and job.try_number <= job.retries and not job.cancel_requested:
        _retry(job)


def _retry(job: Job) -> None:
    """It keeps its place in the queue. A part that was only presumed lost is killed on sight."""
    job.attempts.update(superseded=True, stop=True)
    ExternalJob.objects.filter(job=job).delete()
    text = f"Queued for try {job.try_number + 1} of {job.retries + 1}"
    afresh = {"started_at": None, "finished_at": None, "try_number": job.try_number + 1}
    move(job, EventKind.REQUEUED, text, by=None, state=JobState.QUEUED, **afresh, **NOT_ENDED)


def _conclude(job: Job, attempts: list[Attempt]) -> None:
    cause = min(attempts, key=_blame)
    if cause.outcome == JobState.CANCELLED and cause.stop and not job.cancel_requested:
        end(job, JobState.LOST, detail="it was stopped because one of its nodes fell silent")
        return
    end(
        job,
        JobState(cause.outcome),
        at=max(attempt.ended_at for attempt in attempts if attempt.ended_at),
        exit_code=cause.exit_code,
        signal=cause.signal,
        detail=cause.detail,
    )


def _blame(attempt: Attempt) -> tuple[bool, bool, datetime | None]:
    """A job ends as its first failing part did, not as the parts that were stopped for it."""
    outcome = attempt.outcome
    return outcome == JobState.SUCCEEDED, outcome == JobState.CANCELLED, attempt.ended_at
