"""Changing the time limit of a running job."""

import math
from collections.abc import Sequence

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.utils import timezone

from core.access import is_admin
from core.errors import Conflict
from core.words import duration, exact_duration, listed, moment
from profiling.models import ProfileRun
from profiling.services import runs
from scheduler.forecasting import delays
from scheduler.models import EventKind, Job
from scheduler.queries.access import require_changeable
from scheduler.queries.maintenance import windows_in_the_way
from scheduler.services import changes, events
from scheduler.services.locks import locked_job

MAX_NAMED = 10


def change(job: Job, *, by: User, time_limit_s: int | None) -> list[str]:
    """Give a running job another limit, from its start. Return what it costs others."""
    costs, old_s = check(job, by=by, time_limit_s=time_limit_s), job.time_limit_s
    if time_limit_s == old_s:
        return []
    with locked_job(job) as current:
        if (current.started_at, current.time_limit_s) != (job.started_at, old_s):
            raise Conflict(f"Job {job.pk} has just changed. Try again.")
        _require_running(current)
        current.time_limit_s = time_limit_s
        current.save(update_fields=["time_limit_s"])
        current.pool.kind.limit_changed(current)
        runs.update(ProfileRun.objects.of_jobs([job.pk]), time_limit_s=time_limit_s)
        changes.record_jobs(job.pool_id, [job.pk])
        text = f"Changed time limit from {_shown(old_s)} to {_shown(time_limit_s)}"
        events.record([current], EventKind.CHANGED, ". ".join([text, *costs]), by=by)
    return [f"{each}." for each in costs]


def check(job: Job, *, by: User, time_limit_s: int | None) -> list[str]:
    """Refuse a limit that the user may not set, and else return what it would cost others.

    An admin may set any. The owner may shorten it, or extend it where that costs nobody else.
    """
    require_changeable(by, job)
    _require_running(job)
    pool, new_s = job.pool, time_limit_s or math.inf
    ran_s = (timezone.now() - (job.started_at or timezone.now())).total_seconds()
    if new_s <= ran_s and time_limit_s != job.time_limit_s:
        message = f"It has already run for {duration(ran_s)}. To stop it now, cancel it."
        raise ValidationError({"time_limit_s": message})
    if new_s <= (job.time_limit_s or math.inf):
        return []
    if not is_admin(by) and (most := pool.max_time_limit_s) and new_s > most:
        message = f"The longest in {pool} is {most} seconds ({exact_duration(most)})."
        raise ValidationError({"time_limit_s": message})
    costs = _costs(job, time_limit_s, spared="" if is_admin(by) else by.username)
    if costs and not is_admin(by):
        raise Conflict(". ".join([*costs, "Ask an admin to extend it."]))
    return costs


def _require_running(job: Job) -> None:
    if not job.pool.kind.places_jobs:
        raise Conflict(f"{job.pool.kind.system} enforces this limit. Use {job.pool.kind.tools}.")
    if not job.is_running:
        raise Conflict(f"Job {job.pk} is no longer running.")
    if job.attempts.open().current().exclude(stop_cause="").exists():
        raise Conflict(f"Job {job.pk} is already being stopped.")
    if job.latest_end and job.latest_end <= timezone.now():
        raise Conflict(f"Job {job.pk} has reached its limit, and is being stopped.")


def _costs(job: Job, time_limit_s: int | None, *, spared: str) -> list[str]:
    """Return sentences, without their full stops. Delays to the jobs of `spared` do not count."""
    costs = [
        f"It would run into the maintenance that begins at "
        f"{moment(window.starts_at.timestamp())} ({window.reason})"
        for window in windows_in_the_way(job, time_limit_s)
    ]
    delayed, are_all = delays.of_limit(job, time_limit_s)
    if others := [each for each in delayed if not spared or each.job.owner != spared]:
        costs.append(f"The longer limit delays {_named(others)}")
    if not are_all:
        costs.append("The queue is too long to tell everyone whom it delays")
    return costs


def _named(delayed: Sequence[delays.Delay]) -> str:
    amounts = (
        "without a bound" if each.seconds == math.inf else f"by up to {duration(each.seconds)}"
        for each in delayed
    )
    named = [f"job {each.job.id} {by}" for each, by in zip(delayed, amounts, strict=True)]
    return listed(named, max_items=MAX_NAMED)


def _shown(limit_s: int | None) -> str:
    return exact_duration(limit_s) if limit_s else "none"
