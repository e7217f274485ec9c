"""Holds, releases or cancels many jobs in one transaction, so that none can start in between."""

from typing import Literal

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from core import sql
from core.access import is_admin
from scheduler.models import EventKind, JobState, Pool
from scheduler.models.jobs import Job, JobQuerySet
from scheduler.services import cancelling, changes, events, jobs, reasons
from scheduler.services.locks import lock_pools

Action = Literal["hold", "release", "cancel"]
APPLIES_TO = {
    "hold": Q(state=JobState.QUEUED, held=False),
    "release": Q(state=JobState.QUEUED, held=True),
    "cancel": Q(final=False) & ~Q(state=JobState.RUNNING, cancel_requested=True),
}


def affected(action: Action, matching: JobQuerySet, by: User) -> JobQuerySet:
    """Return those of the jobs that the action would change, and that the user may change."""
    theirs = Q() if is_admin(by) else Q(owner=by)
    return matching.filter(APPLIES_TO[action], theirs).exclude(external__mirrored=True).order_by()


@transaction.atomic
def apply(action: Action, matching: JobQuerySet, *, by: User) -> int:
    """Act on the jobs that match once their pools are locked, and return how many they were."""
    chosen, count = affected(action, matching, by), 0
    for pool in lock_pools(*chosen.values_list("pool", flat=True).distinct()).values():
        in_pool = Job.objects.filter(pk__in=chosen.filter(pool=pool).values("pk"))
        count += in_pool.count()
        if action == "cancel":
            cancelling.cancel(pool, in_pool, by=by)
        else:
            _set_held(pool, in_pool, action == "hold", by)
    return count


def _set_held(pool: Pool, chosen: JobQuerySet, held: bool, by: User) -> None:
    ours = list(chosen.filter(external=None).only("pool", "try_number"))
    # An outside system has at most a window of a pool's jobs.
    for job in list(chosen.exclude(external=None).select_related("pool")):
        (jobs.hold if held else jobs.release)(job, by=by)
    if not (job_ids := [job.pk for job in ours]):
        return
    sql.update_all(Job, job_ids, held=held, edited_at=timezone.now(), reason_id=None)
    if held:  # That reason needs no cycle, and is the same for all.
        for reason_id in reasons.immediate(pool, [Job.objects.get(pk=job_ids[0])]).save().values():
            sql.update_all(Job, job_ids, reason_id=reason_id)
    kind = EventKind.HELD if held else EventKind.RELEASED
    events.record(ours, kind, kind.label, by=by)
    changes.record_jobs(pool.pk, job_ids)
