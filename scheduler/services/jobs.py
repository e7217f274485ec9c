"""What an owner or an admin can do with a job after submitting it."""

import copy
from collections.abc import Callable, Mapping, Set
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.utils import timezone

from core.errors import Conflict
from core.words import exact_duration, listed, memory, signal_name
from scheduler.engine.aging import effective_priority
from scheduler.models import EventKind, Job, JobState, Pool
from scheduler.queries import access, run_times, snapshots
from scheduler.queries.access import require_changeable
from scheduler.services import (
    cancelling,
    changes,
    dependants,
    events,
    reasons,
    rules,
    shapes,
    time_limits,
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
    "nodelist",
    "exclude",
    "exclusive",
    "dataset",
    "not_before",
    "after",
    "after_outcome",
    "mail_type",
    "link",
    "metadata",
    *rules.CONTROLS,
)
CHANGEABLE_WHEN_ADOPTED = {"priority", "not_before", "after", "after_outcome", "link", "metadata"}
WARNING = {"warning_signal", "warning_before_s"}
INVALIDATES_PROMISE = {"pool", "priority", "exclusive", *rules.SIZES}
LABELS = {
    "memory_mb": "memory",
    "time_limit_s": "time limit",
    "profile_interval_s": "time between samples",
    "after_outcome": "what the awaited jobs must do",
    "warning_before_s": "time from its warning to its limit",
    "grace_s": "grace",
    "nodelist": "allowed nodes",
    "exclude": "excluded nodes",
}
"""For the fields whose label in a form would not do in a sentence."""
FORMATS: dict[str, Callable[[Any], str]] = {
    "memory_mb": memory,
    "time_limit_s": exact_duration,
    "profile_interval_s": exact_duration,
    "warning_before_s": exact_duration,
    "grace_s": lambda seconds: exact_duration(seconds) or "0 seconds",
    **dict.fromkeys(["warning_signal", "checkpoint_signal"], signal_name),
    **dict.fromkeys(["exclusive", "preemptible"], lambda value: "yes" if value else "no"),
    "not_before": lambda moment: f"{moment:%Y-%m-%d %H:%M:%S} UTC",
}


def change(job: Job, *, by: User, **wanted: Any) -> list[str]:
    """Change the fields that differ from `wanted`, and return any warnings.

    Of a running job, only the time limit can change.
    """
    require_changeable(by, job)
    differing = {name for name, to in wanted.items() if to != getattr(job, name, None)}
    if job.is_running and "time_limit_s" in wanted and differing <= {"time_limit_s"}:
        return time_limits.change(job, by=by, time_limit_s=wanted["time_limit_s"])
    _change_queued(job, by, wanted)
    return []


def _change_queued(job: Job, by: User, wanted: Mapping[str, Any]) -> None:
    # Two edits in different pools could otherwise close a cycle between them.
    pools = Pool.objects.all() if "after" in wanted else [wanted.get("pool", job.pool)]
    with locked_job(job, *pools) as job:
        edits = {name: to for name, to in wanted.items() if to != getattr(job, name, None)}
        if "held" in edits:
            raise ValidationError({"held": "Call hold/ or release/ to change this."})
        if fixed := edits.keys() - set(CHANGEABLE):
            raise ValidationError(dict.fromkeys(fixed, "This cannot change. Submit a new job."))
        _require_queued(job, "changed")
        if not edits:
            return
        if job.is_adopted and (theirs := edits.keys() - CHANGEABLE_WHEN_ADOPTED):
            message = f"This follows its {job.kubernetes_object}. Change it there."
            raise ValidationError(dict.fromkeys(theirs, message))
        if "pool" in edits and job.array_id:
            raise ValidationError({"pool": "An array's jobs stay together in one pool."})
        if not (kind := job.pool.kind).take_back(job):
            raise Conflict(
                f"{kind.system} already has job {job.pk}. Cancel it, and submit another."
            )
        before = copy.copy(job)
        text = ", ".join(_describe(name, getattr(job, name), to) for name, to in edits.items())
        for name, value in edits.items():
            setattr(job, name, value)
        rules.apply_defaults(job, CHANGEABLE if "pool" in edits else edits)
        if job.exclusive:
            shapes.fill_nodes(job)
        if edits.keys() & {"after", "after_outcome"}:
            job.conditions = None
        _check(job, edits.keys(), by)
        if edits.keys() & {"pool", "name", "time_limit_s"}:
            run_times.set_expected([job])

        if "pool" in edits:
            job.renewed_at = timezone.now() if job.pool.kind.is_renewed else None
            changes.record_jobs(before.pool_id, [job.pk])
        if rules.has_grown(before, job):
            job.queued_since = timezone.now()
            text += "; it is larger, so its aging starts again"
        if edits.keys() & INVALIDATES_PROMISE:
            job.promise = None
        also = ["conditions", "queued_since", "promise", "node_rules", "expected_s"]
        also += ["renewed_at"] * ("pool" in edits)
        _save_edit(job, *CHANGEABLE, *also)
        events.record([job], EventKind.CHANGED, f"Changed {text}", by=by)


def hold(job: Job, *, by: User) -> None:
    _set_held(job, True, EventKind.HELD, by)


def release(job: Job, *, by: User) -> None:
    _set_held(job, False, EventKind.RELEASED, by)


def cancel(job: Job, *, by: User) -> None:
    """Cancel the job. Doing so again is no error, nor is it for one that may still be running."""
    require_changeable(by, job)
    with locked_job(job) as job:
        is_being_stopped = job.state == JobState.LOST and job.attempts.unsettled().exists()
        if job.final and job.state != JobState.CANCELLED and not is_being_stopped:
            raise Conflict(f"Job {job.pk} has already ended: {job.get_state_display().lower()}.")
        cancelling.cancel(job.pool, Job.objects.filter(pk=job.pk), by=by)


def renew(job: Job, *, by: User) -> None:
    _require_holder(job, by)
    job.pool.kind.renew(job)


def finish(job: Job, *, by: User, exit_code: int = 0) -> None:
    _require_holder(job, by)
    job.pool.kind.finish(job, by=by, exit_code=exit_code)


def _check(job: Job, changed: Set[str], by: User) -> None:
    rules.check_may_submit(by, [job.pool])
    if "pool" in changed and (why := access.barred_jobs([job]).get(job.pk)):
        raise ValidationError({"pool": f"It could not start there: {why}."})
    rules.check_datasets([job] if "dataset" in changed else [])
    if "after" in changed:
        rules.check_dependencies([job])
        dependants.refuse_cycle(job)
    found = rules.faults(job, by)
    # An owner may go on editing a job after an admin has raised its priority or lowered a limit.
    touched = changed | {"warning_signal", "time_limit_s"} if changed & WARNING else changed
    if found := {name: why for name, why in found.items() if touched & {name, "pool"}}:
        raise ValidationError(found)


def _set_held(job: Job, held: bool, kind: EventKind, by: User) -> None:
    require_changeable(by, job)
    with locked_job(job) as job:
        _require_queued(job, kind.value)
        if job.held == held:
            return
        job.held = held
        if job.pool.kind.take_back(job):
            _save_edit(job, "held")
        else:
            job.save(update_fields=["held"])
            job.pool.kind.notify(job.pool, [job.pk])
        events.record([job], kind, kind.label, by=by)


def _save_edit(job: Job, *fields: str) -> None:
    """Save fields of a queued job, with what can be said of its reason and priority at once."""
    [seen] = snapshots.of_jobs([job])
    job.edited_at = now = timezone.now()
    job.reason = reasons.immediate(job.pool, [job]).save_whole().get(0)
    job.effective_priority = effective_priority(seen, snapshots.rules(job.pool), now.timestamp())
    job.save(update_fields=[*fields, "edited_at", "reason", "effective_priority"])
    changes.record_jobs(job.pool_id, [job.pk])


def _require_holder(job: Job, by: User) -> None:
    access.require_manager(by, job)
    if not job.pool.kind.is_renewed:
        raise Conflict(f"Job {job.pk} is not a lease: {job.pool} is a {job.pool.executor} pool.")


def _require_queued(job: Job, done: str) -> None:
    if not job.is_queued:
        state = job.get_state_display().lower()
        raise Conflict(f"Only a queued job can be {done}, and job {job.pk} is {state}.")


def _describe(name: str, old: object, new: object) -> str:
    label = str(Job._meta.get_field(name).verbose_name)  # type: ignore[union-attr]
    label = LABELS.get(name, label)
    if name in ("link", "metadata"):
        return f"its {label}"
    return f"{label} from {_shown(name, old)} to {_shown(name, new)}"


def _shown(name: str, value: Any) -> str:
    if isinstance(value, list):
        return listed(list(map(str, value))) or "none"
    if value in (None, ""):
        return "none"
    return FORMATS.get(name, str)(value)
