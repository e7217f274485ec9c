"""Running jobs again. A final ending never changes, so a rerun is a new job.

The rerun of an array's job takes that job's place in the array, and keeps its dependants.
"""

from collections.abc import Sequence
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import prefetch_related_objects

from core import sql
from core.errors import Conflict
from scheduler.models import Cause, EventKind, Job, JobArray, JobState
from scheduler.queries.access import require_changeable
from scheduler.services import cancelling, dependants, events, profiles, rules, submissions
from scheduler.services.job_spec import STORED, JobSpec


@transaction.atomic
def resubmit(job: Job, *, by: User, advised: bool = False, with_dependants: bool = False) -> Job:
    """Submit a copy of the job, at no higher a priority than its owner may ask for.

    A job that may yet be found is cancelled, or it could come back and run beside its copy.
    """
    _require_owner(job, by)
    advice = profiles.advised_request(job) if advised else {}
    if advised and not advice:
        raise Conflict(f"The profile of job {job.pk} advises no other request.")
    dependants.lock_every_pool()
    job = Job.objects.select_related("pool").get(pk=job.pk)
    if not (job.is_active or job.final):
        cancelling.cancel(job.pool, Job.objects.filter(pk=job.pk), by=by, cause=Cause.RESUBMITTED)
    # Its place in any array, and its dependants, are still its own or else an earlier rerun's.
    if job.is_active or (job.rerun and job.array_index is not None):
        index = "" if job.array_index is None else str(job.array_index)
        [new] = _submit_copies([job], by, advice | {"array": index})
        return new
    [new] = _rerun([job], by, advice, with_dependants=with_dependants or bool(job.array_id))
    return new


@transaction.atomic
def rerun_failed(array: JobArray, *, by: User) -> list[Job]:
    """Run again those of the array's jobs that have finally ended in anything but success."""
    dependants.lock_every_pool()
    if first := array.jobs.first():
        _require_owner(first, by)
    failed = array.jobs.filter(final=True).exclude(state=JobState.SUCCEEDED)
    if not (jobs := list(failed.select_related("pool").order_by("array_index"))):
        raise Conflict(f"No job of array {array.pk} has failed.")
    prefetch_related_objects(jobs, "script")
    return _rerun(jobs, by, {}, with_dependants=True)


@transaction.atomic
def follow_reruns(job: Job, *, by: User) -> None:
    """Have a queued job wait for the reruns of the jobs that it needed, and that failed."""
    require_changeable(by, job)
    dependants.lock_every_pool()
    job = Job.objects.get(pk=job.pk)
    if not (job.is_queued and (latest := dependants.latest_reruns(job))):
        raise Conflict(f"Job {job.pk} waits for no job that has been run again.")
    job.after = dependants.replaced(job, latest)["after"]
    dependants.refuse_cycle(job)
    dependants.follow(latest, by=by, only=job)


def _require_owner(job: Job, by: User) -> None:
    # Another's script would run with the admin's account and rights.
    if job.owner_id != by.pk:
        raise PermissionDenied("Only its owner may resubmit a job.")
    if job.is_mirrored or job.is_adopted:
        system = job.pool.kind.nodes_from
        raise Conflict(
            f"Job {job.pk} was submitted straight to {system}, so its script is not here."
        )


def _rerun(
    jobs: Sequence[Job], by: User, changed: dict[str, Any], *, with_dependants: bool
) -> list[Job]:
    copies = _submit_copies(jobs, by, changed)
    pairs = list(zip(jobs, copies, strict=True))
    # No cycle has seen the copies yet, so none can start outside its array's cap.
    sql.update(Job, {old.pk: {"rerun": new.pk, "array_id": None} for old, new in pairs})
    sql.update(
        Job,
        {new.pk: {"array_id": old.array_id, "array_index": old.array_index} for old, new in pairs},
    )
    for old, new in pairs:
        new.array_id, new.array_index = old.array_id, old.array_index
    if with_dependants:
        dependants.follow({old.pk: new.pk for old, new in pairs}, by=by)
    return copies


def _submit_copies(jobs: Sequence[Job], by: User, changed: dict[str, Any]) -> list[Job]:
    specs, reruns_for = [], dict[str, dict[int, int]]()
    for job in jobs:
        if (awaited := repr([job.after, job.after_outcome, job.conditions])) not in reruns_for:
            reruns_for[awaited] = dependants.latest_reruns(job)
        copied = {name: getattr(job, name) for name in STORED}
        copied |= dependants.replaced(job, reruns_for[awaited]) | changed
        copied |= {"held": False, "priority": rules.allowed_priority(job, by)}
        specs.append(JobSpec(**copied))
    copies = submissions.submit(specs, by=by)
    for old, new in zip(jobs, copies, strict=True):
        if new.priority != old.priority:
            text = f"Given priority {new.priority}, the most that its owner may ask for"
            events.record([new], EventKind.CHANGED, f"{text}; job {old.pk} had {old.priority}")
    return copies
