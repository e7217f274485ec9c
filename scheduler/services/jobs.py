"""What an owner or an admin can do with a job after submitting it."""

from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import F
from django.utils import timezone

from core.errors import Conflict
from scheduler import profiles, snapshots
from scheduler.access import require_manager
from scheduler.engine.aging import effective_priority
from scheduler.models import EventKind, Job, JobState, Pool
from scheduler.services import reasons, submissions, transitions, wakeups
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
    "dataset",
)


def change(job: Job, *, by: User, **wanted: Any) -> None:
    require_manager(by, job)
    with locked_job(job, wanted.get("pool", job.pool)) as job:
        changes = {name: value for name, value in wanted.items() if value != getattr(job, name)}
        if "held" in changes:
            raise ValidationError({"held": "Call hold/ or release/ to change this."})
        if fixed := changes.keys() - set(CHANGEABLE):
            raise ValidationError(dict.fromkeys(fixed, "This cannot change. Submit a new job."))
        _require_queued(job, "changed")
        if not changes:
            return
        text = ", ".join(_describe(name, getattr(job, name), to) for name, to in changes.items())
        wakeups.wake_pool(job.pool_id)
        for name, value in changes.items():
            setattr(job, name, value)
        changes["memory_mb"] = job.memory_mb = job.memory_mb or job.pool.default_memory_mb

        if "pool" in changes and job.pool.is_lease:
            changes["renewed_at"] = timezone.now()

        submissions.check_may_submit(by, [job.pool])
        submissions.check_datasets([job] if "dataset" in changes else [])
        # An owner may go on editing a job whose priority an admin has raised.
        asks_priority = bool(changes.keys() & {"priority", "pool"})
        if found := submissions.faults(job, by, check_priority=asks_priority):
            raise ValidationError(found)
        _edit(job, EventKind.CHANGED, f"Changed {text}", by, **changes)


def hold(job: Job, *, by: User) -> None:
    _set_held(job, True, EventKind.HELD, by)


def release(job: Job, *, by: User) -> None:
    _set_held(job, False, EventKind.RELEASED, by)


def cancel(job: Job, *, by: User) -> None:
    """A running job stays `running`, and keeps its resources, until its processes are gone."""
    require_manager(by, job)
    with locked_job(job) as job:
        if job.is_running and not job.pool.is_lease:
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
    changes = profiles.advised_request(job) if advised else {}
    if advised and not changes:
        raise Conflict(f"The profile of job {job.pk} advises no other request.")
    with locked_job(job) as job:
        if job.may_return:
            cancel(job, by=by)
        copied = {name: getattr(job, name) for name in submissions.JobSpec.__annotations__}
        copied.update(changes, held=False)
        return submissions.submit([submissions.JobSpec(**copied)], by=by)[0]


def _set_held(job: Job, held: bool, kind: EventKind, by: User) -> None:
    require_manager(by, job)
    with locked_job(job) as job:
        _require_queued(job, kind.value)
        if job.held != held:
            job.held = held
            _edit(job, kind, kind.label, by, held=held)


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
        reason=reasons.at_once(job.pool, [job]).save().get(0),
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
    before, after = ("none" if value in (None, "") else value for value in (old, new))
    return f"{name} from {before} to {after}"
