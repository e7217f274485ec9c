"""What can be done with a whole array."""

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from scheduler.models import ACTIVE, Job, JobArray, JobState
from scheduler.queries.access import require_changeable
from scheduler.services import jobs, transitions, wakeups
from scheduler.services.locks import lock_pools, outdate_cycles


@transaction.atomic
def set_cap(array: JobArray, *, by: User, cap: int | None) -> None:
    """Jobs that are already running go on."""
    pool_id = _managed(array, by).pool_id
    outdate_cycles(pool_id)
    JobArray.objects.filter(pk=array.pk).update(cap=cap)
    wakeups.wake_pool(pool_id)


@transaction.atomic
def cancel(array: JobArray, *, by: User) -> None:
    pool_id, now = _managed(array, by).pool_id, timezone.now()
    lock_pools(pool_id)
    ours = Job.objects.filter(array=array)
    waiting = list(ours.queued().filter(external=None).values_list("pk", flat=True))
    transitions.end_many(waiting, JobState.CANCELLED, at=now, by=by)
    for job in ours.filter(state__in=[*ACTIVE, JobState.LOST]):
        if job.is_active or job.may_return:
            jobs.cancel(job, by=by)
    wakeups.wake_pool(pool_id)


def _managed(array: JobArray, by: User) -> Job:
    """Its jobs all have one owner, and stay in one pool."""
    require_changeable(by, first := array.jobs.earliest("pk"))
    return first
