"""Keeps dependencies free of cycles, and points them at a job's rerun."""

from collections.abc import Collection, Iterable, Mapping

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import Q

from core import sql
from core.batches import batches
from scheduler.models import EventKind, Job, JobState, Outcome, Pool
from scheduler.services import changes, events
from scheduler.services.locks import lock_pools


def lock_every_pool() -> None:
    """A job may wait for one in any pool, so whoever rewires dependencies takes all the locks."""
    lock_pools(*Pool.objects.values_list("pk", flat=True))


def refuse_cycle(job: Job) -> None:
    if job.pk in awaited_by(job.after):
        raise ValidationError({"after": "It would wait for itself, directly or through others."})


def awaited_by(job_ids: Iterable[int]) -> set[int]:
    """Return the jobs, and all that the queued ones among them wait for, however indirectly."""
    found, new = set[int](), set(job_ids)
    while new:
        found |= new
        queued = (Job.objects.queued().filter(pk__in=some) for some in batches(new))
        lists = (after for some in queued for after in some.values_list("after", flat=True))
        new = {job_id for after in lists for job_id in after} - found
    return found


def latest_reruns(job: Job) -> dict[int, int]:
    """Map each job that this one needed to succeed, and that did not, to its latest rerun."""
    if job.conditions:
        needed = [n for c in job.conditions["of"] if c["outcome"] == "success" for n in c["jobs"]]
    else:
        needed = job.after if job.after_outcome == Outcome.SUCCESS else []
    latest = {job_id: job_id for job_id in needed}
    while later := _reruns_of(set(latest.values())):
        latest = {old: later.get(new, new) for old, new in latest.items()}
    return {old: new for old, new in latest.items() if old != new}


def replaced(job: Job, new_ids: Mapping[int, int]) -> dict[str, object]:
    """Return the job's dependency, with some of the jobs that it waits for replaced."""

    def renumbered(job_ids: list[int]) -> list[int]:
        return sorted({new_ids.get(job_id, job_id) for job_id in job_ids})

    conditions = job.conditions and job.conditions | {
        "of": [each | {"jobs": renumbered(each["jobs"])} for each in job.conditions["of"]]
    }
    return {"after": renumbered(job.after), "conditions": conditions}


def follow(reruns: Mapping[int, int], *, by: User, only: Job | None = None) -> None:
    """Have the queued jobs that wait for any of these wait for its rerun instead.

    The caller holds every pool's lock. A job that a rerun itself waits for is left as it is.
    """
    queued = Job.objects.queued().exclude(after=[]).filter(Q(pk=only.pk) if only else Q())
    upstream = awaited_by(reruns.values())
    waiting = queued.only("pool", "after", "conditions", "try_number").iterator()
    moving = [j for j in waiting if j.pk not in upstream and not reruns.keys().isdisjoint(j.after)]
    sql.update(Job, {job.pk: replaced(job, reruns) for job in moving})
    events.record(moving, EventKind.CHANGED, "Now waits for a rerun in place of a job", by=by)
    for pool_id in {job.pool_id for job in moving}:
        changes.record_jobs(pool_id, [job.pk for job in moving if job.pool_id == pool_id])


def _reruns_of(job_ids: Collection[int]) -> dict[int, int]:
    failed = Job.objects.exclude(state=JobState.SUCCEEDED).exclude(rerun=None)
    found = (failed.filter(pk__in=some).values_list("pk", "rerun") for some in batches(job_ids))
    return {old: new for some in found for old, new in some if new}
