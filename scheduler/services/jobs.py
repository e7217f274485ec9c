"""What an owner or an admin can do with a job after submitting it."""

import copy
from collections.abc import Set
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import F
from django.utils import timezone

from core.errors import Conflict
from core.words import listed
from scheduler.engine.aging import effective_priority
from scheduler.models import EventKind, Job, JobState, Pool
from scheduler.queries import snapshots
from scheduler.queries.access import require_changeable
from scheduler.services import (
    clusters,
    handovers,
    profiles,
    reasons,
    rules,
    submissions,
    transitions,
    wakeups,
)
from scheduler.services.locks import locked_job

CHANGEABLE = (
    "pool",
    "name",
    "priority",
    "nodes",
    "cpus",
    "memory_mb",
    "gpus",
    "time_limit_s",
    "profile_interval_s",
    "retries",
    "retry_on",
    "labels",
    "dataset",
    "not_before",
    "after",
    "after_outcome",
)


def change(job: Job, *, by: User, **wanted: Any) -> None:
    require_changeable(by, job)
    with locked_job(job, wanted.get("pool", job.pool)) as job:
        changes = {name: to for name, to in wanted.items() if to != getattr(job, name, None)}
        if "held" in changes:
            raise ValidationError({"held": "Call hold/ or release/ to change this."})
        if fixed := changes.keys() - set(CHANGEABLE):
            raise ValidationError(dict.fromkeys(fixed, "This cannot change. Submit a new job."))
        _require_queued(job, "changed")
        if not changes:
            return
        if "pool" in changes and job.array_id:
            raise ValidationError({"pool": "An array's jobs stay together in one pool."})
        if not handovers.take_back(job):
            raise Conflict(f"Slurm already has job {job.pk}. Cancel it, and submit another.")
        before = copy.copy(job)
        text = ", ".join(_describe(name, getattr(job, name), to) for name, to in changes.items())
        wakeups.wake_pool(job.pool_id)
        for name, value in changes.items():
            setattr(job, name, value)
        rules.apply_defaults(job, CHANGEABLE if "pool" in changes else changes)
        _check(job, changes.keys(), by)

        fields = {name: getattr(job, name) for name in CHANGEABLE}
        if "pool" in changes and job.pool.is_lease:
            fields["renewed_at"] = timezone.now()
        if rules.has_grown(before, job):
            fields["queued_since"] = job.queued_since = timezone.now()
            text += "; it is larger, so its aging starts again"
        _edit(job, EventKind.CHANGED, f"Changed {text}", by, **fields)


def hold(job: Job, *, by: User) -> None:
    _set_held(job, True, EventKind.HELD, by)


def release(job: Job, *, by: User) -> None:
    _set_held(job, False, EventKind.RELEASED, by)


def cancel(job: Job, *, by: User) -> None:
    """A running job stays `running`, and keeps its resources, until its processes are gone.

    Likewise, one that waits in Slurm stays `queued` until Slurm has said that it is cancelled.
    """
    require_changeable(by, job)
    with locked_job(job) as job:
        if (job.is_running and not job.pool.is_lease) or (
            job.is_queued and not handovers.take_back(job)
        ):
            if not job.cancel_requested:
                transitions.move(
                    job, EventKind.STOPPING, "Told to stop", by=by, cancel_requested=True
                )
            transitions.stop_attempts(job)
        elif job.is_active or job.may_return:
            transitions.stop_attempts(job)
            transitions.end(job, JobState.CANCELLED, by=by)
        elif job.state != JobState.CANCELLED:
            raise Conflict(f"Job {job.pk} has already ended: {job.get_state_display().lower()}.")


def resubmit(job: Job, *, by: User, advised: bool = False) -> Job:
    """A lost job is cancelled too, or it could come back and run beside its copy."""
    # Another's script would run with the admin's account and rights.
    if job.owner_id != by.pk:
        raise PermissionDenied("Only its owner may resubmit a job.")
    if job.is_mirrored:
        raise Conflict(f"Job {job.pk} was submitted straight to Slurm, so its script is not here.")
    changes = profiles.advised_request(job) if advised else {}
    if advised and not changes:
        raise Conflict(f"The profile of job {job.pk} advises no other request.")
    with locked_job(job) as job:
        if job.may_return:
            cancel(job, by=by)
        copied = {name: getattr(job, name) for name in submissions.STORED}
        copied.update(changes, held=False, array=str(job.array_index) if job.array_id else "")
        return submissions.submit([submissions.JobSpec(**copied)], by=by)[0]


def _check(job: Job, changed: Set[str], by: User) -> None:
    rules.check_may_submit(by, [job.pool])
    rules.check_datasets([job] if "dataset" in changed else [])
    rules.check_dependencies([job] if "after" in changed else [])
    found = rules.faults(job, by)
    # An owner may go on editing a job after an admin has raised its priority or lowered a limit.
    if found := {name: why for name, why in found.items() if changed & {name, "pool"}}:
        raise ValidationError(found)


def _set_held(job: Job, held: bool, kind: EventKind, by: User) -> None:
    require_changeable(by, job)
    with locked_job(job) as job:
        _require_queued(job, kind.value)
        if job.held == held:
            return
        job.held = held
        if handovers.take_back(job):
            _edit(job, kind, kind.label, by, held=held)
        else:
            transitions.move(job, kind, kind.label, by=by, held=held)
            clusters.wake(job.pool.cluster_id)


def _edit(job: Job, kind: EventKind, text: str, by: User, /, **fields: Any) -> None:
    """Store an edit of a queued job, so that no cycle that saw it as it was will act on it."""
    pool = Pool.objects.filter(pk=job.pool.pk)
    pool.update(edit_count=F("edit_count") + 1)
    [seen] = snapshots.of_jobs([job])
    transitions.move(
        job,
        kind,
        text,
        by=by,
        last_edit=pool.get().edit_count,
        reason=reasons.immediate(job.pool, [job]).save_whole().get(0),
        effective_priority=effective_priority(
            seen, snapshots.rules(job.pool), timezone.now().timestamp()
        ),
        **fields,
    )


def _require_queued(job: Job, done: str) -> None:
    if not job.is_queued:
        state = job.get_state_display().lower()
        raise Conflict(f"Only a queued job can be {done}, and job {job.pk} is {state}.")


def _describe(name: str, old: object, new: object) -> str:
    return f"{name} from {_shown(old)} to {_shown(new)}"


def _shown(value: object) -> str:
    if isinstance(value, list):
        return listed(list(map(str, value))) or "none"
    return "none" if value in (None, "") else str(value)
