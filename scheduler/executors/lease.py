"""Lease pools run nothing: `running` means granted, and the holder renews and finishes."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from core.errors import Conflict
from core.services import pulses
from core.words import duration
from scheduler.models import Executor, Job, JobState, Pool
from scheduler.queries.access import require_manager
from scheduler.services import transitions
from scheduler.services.locks import locked_job


def renew(job: Job, *, by: User) -> None:
    _require_lease(job, by)
    if not Job.objects.active().filter(pk=job.pk).update(renewed_at=timezone.now()):
        job.refresh_from_db()
        raise _over(job)


def finish(job: Job, *, by: User, exit_code: int = 0) -> None:
    """Give the lease back. One that was never granted is cancelled."""
    _require_lease(job, by)
    outcome = JobState.FAILED if exit_code else JobState.SUCCEEDED
    with locked_job(job) as job:
        if job.is_queued:
            transitions.end(job, JobState.CANCELLED, by=by)
        elif job.is_running:
            transitions.end(job, outcome, by=by, exit_code=exit_code)
        elif (job.state, job.exit_code) != (outcome, exit_code) and job.started_at:
            raise _over(job)


def expires_at(job: Job) -> datetime | None:
    """The earliest that it can be reclaimed. An outage of the server makes it later."""
    if job.is_active and job.renewed_at and job.pool.lease_ttl_s:
        return job.renewed_at + timedelta(seconds=job.pool.lease_ttl_s)
    return None


def reclaim() -> None:
    """End the leases that were not renewed, or that are past their time limit."""
    for pool in Pool.objects.filter(executor=Executor.LEASE):
        if pool.lease_ttl_s and (cutoff := pulses.silence_cutoff(pool.lease_ttl_s)):
            for job in pool.jobs.active().filter(renewed_at__lt=cutoff):
                _reclaim_silent(job, cutoff, pool.lease_ttl_s)
        for job in pool.jobs.running().exclude(time_limit_s=None):
            if job.latest_end and job.latest_end <= timezone.now():
                with suppress(Conflict), locked_job(job) as current:
                    if current.is_running:
                        transitions.end(current, JobState.TIMEOUT)


def _reclaim_silent(job: Job, cutoff: datetime, ttl_s: int) -> None:
    with suppress(Conflict), locked_job(job) as job:
        # Renewing takes no pool lock, so the row itself is locked before it is judged.
        silent = Job.objects.active().filter(pk=job.pk, renewed_at__lt=cutoff)
        if silent.select_for_update(no_key=True).first():
            detail = f"its holder did not renew it for {duration(ttl_s)}"
            transitions.end(job, JobState.LOST, detail=detail)


def _require_lease(job: Job, by: User) -> None:
    require_manager(by, job)
    if not job.pool.is_lease:
        raise Conflict(
            f"Job {job.pk} is not a lease: {job.pool.name} is a {job.pool.executor} pool."
        )


def _over(job: Job) -> Conflict:
    why = f" ({job.detail})" if job.detail else ""
    return Conflict(f"Lease {job.pk} has already ended: {job.get_state_display().lower()}{why}.")
