"""Announcing, changing and calling off maintenance windows."""

from datetime import timedelta
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from core.access import require_admin
from core.batches import batches
from core.errors import Conflict
from core.words import listed, moment
from scheduler.models import (
    Attempt,
    Cause,
    Event,
    EventKind,
    Job,
    JobState,
    MaintenanceWindow,
    Pool,
)
from scheduler.models.validators import DAY_S, TEN_YEARS_S
from scheduler.queries.maintenance import overlapping_jobs
from scheduler.services import attempts, changes, events
from scheduler.services.lifecycle import Ending
from scheduler.services.locks import lock_pools


@transaction.atomic
def create(*, by: User, pool: Pool, **fields: Any) -> MaintenanceWindow:
    require_admin(by, "announce maintenance")
    if not pool.kind.places_jobs:
        raise ValidationError({"pool": f"{pool.kind.system} places these jobs. Tell it instead."})
    changes.record_settings(pool.pk)
    window = MaintenanceWindow(pool=pool, created_by=by, **fields)
    _check(window, has_new_nodes=True)
    if window.is_over:
        raise ValidationError({"ends_at": "That time has passed."})
    window.save()
    _record(window, "Announced", by)
    return window


@transaction.atomic
def change(window: MaintenanceWindow, *, by: User, **fields: Any) -> MaintenanceWindow:
    require_admin(by, "change a maintenance window")
    window = _locked(window)
    if not (edits := {name: to for name, to in fields.items() if to != getattr(window, name)}):
        return window
    if "pool" in edits:
        raise ValidationError({"pool": "This cannot change. Announce another window."})
    for name, value in edits.items():
        setattr(window, name, value)
    _check(window, has_new_nodes="nodes" in edits)
    window.save(update_fields=list(edits))
    _record(window, "Changed", by)
    return window


@transaction.atomic
def call_off(window: MaintenanceWindow, *, by: User) -> None:
    """Delete a window that has not begun, or end one that has. That stays, for replays."""
    require_admin(by, "call off maintenance")
    if (window := _locked(window)).is_over:
        return
    _record(window, "Ended early" if window.has_begun else "Called off", by)
    if window.has_begun:
        window.ends_at = timezone.now()
        window.save(update_fields=["ends_at"])
    else:
        window.delete()


def stop_jobs_in_the_way() -> None:
    """Stop the jobs in the way of windows that ask for it, so that they are gone as it begins."""
    now = timezone.now()
    near = MaintenanceWindow.objects.not_over(now).filter(
        stop_jobs=True, starts_at__lte=now + timedelta(seconds=DAY_S)
    )
    for window in near.select_related("pool"):
        lead_s = window.pool.preempt_grace_s if window.pool.kind.runs_commands else 0
        if window.starts_at <= now + timedelta(seconds=lead_s) and _untold(window):
            with transaction.atomic():
                lock_pools(window.pool_id)
                if current := near.filter(pk=window.pk, starts_at=window.starts_at).first():
                    _stop(current, _untold(current))


def _untold(window: MaintenanceWindow) -> list[int]:
    untold = Attempt.objects.open().current().filter(stop_cause="").values_list("job", flat=True)
    found = (pk for some in batches(overlapping_jobs(window)) for pk in untold.filter(job__in=some))
    return sorted(set(found))


def _stop(window: MaintenanceWindow, job_ids: list[int]) -> None:
    pool, detail = window.pool, f"it made way for maintenance ({window.reason})"
    if not pool.kind.runs_commands:
        ending = Ending(JobState.CANCELLED, Cause.MAINTENANCE, timezone.now(), detail=detail)
        attempts.end_at_once(job_ids, ending)
        return
    jobs = Job.objects.only("pool", "try_number").in_bulk(job_ids).values()
    text = f"Told to stop for maintenance: {window.reason}"
    events.record(jobs, EventKind.STOPPING, text, cause=Cause.MAINTENANCE)
    attempts.stop(pool, job_ids, Cause.MAINTENANCE)


def _locked(window: MaintenanceWindow) -> MaintenanceWindow:
    changes.record_settings(window.pool_id)
    if (current := MaintenanceWindow.objects.filter(pk=window.pk).first()) is None:
        raise Conflict("The window has just been called off.")
    return current


def _check(window: MaintenanceWindow, *, has_new_nodes: bool) -> None:
    window.clean_fields(exclude=["created_by"])
    if window.ends_at <= window.starts_at:
        raise ValidationError({"ends_at": "It must end after it starts."})
    for name in ("starts_at", "ends_at"):
        if abs(getattr(window, name) - timezone.now()) > timedelta(seconds=TEN_YEARS_S):
            raise ValidationError({name: "Give a time within ten years of now."})
    if has_new_nodes and (names := window.node_names) is not None:
        unknown = sorted(names.difference(window.pool.nodes.values_list("name", flat=True)))
        if unknown or not names:
            lacks = listed(unknown) or repr(window.nodes)
            raise ValidationError({"nodes": f"{window.pool} has no node called {lacks}."})


def _record(window: MaintenanceWindow, what: str, by: User) -> None:
    start, end = (moment(each.timestamp()) for each in (window.starts_at, window.ends_at))
    where = window.nodes or window.pool.name
    text = f"{what}: maintenance of {where} from {start} until {end} ({window.reason})"
    Event.objects.create(pool_id=window.pool_id, kind=EventKind.MAINTENANCE, by=by, text=text)
