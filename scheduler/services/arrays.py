"""What can be done with a whole array."""

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from core.batches import batches
from scheduler.access import require_manager
from scheduler.models import Event, EventKind, Job, JobArray, JobState
from scheduler.services import jobs, wakeups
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
    ours, state = Job.objects.filter(array=array), JobState.CANCELLED
    waiting = list(ours.queued().values_list("pk", flat=True))
    for some in batches(waiting):
        ours.filter(pk__in=some).update(state=state, finished_at=now, reason=None, held=False)
    Event.objects.bulk_create(
        Event(job_id=pk, at=now, kind=EventKind.ENDED, by=by, text=state.label) for pk in waiting
    )
    for job in ours.filter(state__in=[JobState.RUNNING, JobState.LOST]):
        if job.is_running or job.may_return:
            jobs.cancel(job, by=by)
    wakeups.wake_pool(pool_id)


def _managed(array: JobArray, by: User) -> Job:
    """Its jobs all have one owner, and stay in one pool."""
    require_manager(by, first := array.jobs.earliest("pk"))
    return first
