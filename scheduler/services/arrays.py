"""What can be done with a whole array."""

from django.contrib.auth.models import User
from django.db import transaction

from core.errors import Conflict
from scheduler.models import Job, JobArray, Pool
from scheduler.queries.access import require_changeable
from scheduler.services import bulk, changes
from scheduler.services.locks import lock_pools


@transaction.atomic
def set_cap(array: JobArray, *, by: User, cap: int | None) -> None:
    """Set how many of its jobs may run at once. Those that are already running go on."""
    pool = _lock_pool(array, by)
    JobArray.objects.filter(pk=array.pk).update(cap=cap)
    changes.request_cycle(pool.pk)


@transaction.atomic
def act(action: bulk.Action, array: JobArray, *, by: User) -> None:
    _lock_pool(array, by)
    bulk.apply(action, Job.objects.filter(array=array), by=by)


def cancel(array: JobArray, *, by: User) -> None:
    act("cancel", array, by=by)


def hold(array: JobArray, *, by: User) -> None:
    act("hold", array, by=by)


def release(array: JobArray, *, by: User) -> None:
    act("release", array, by=by)


def _lock_pool(array: JobArray, by: User) -> Pool:
    """Check the user's rights, and lock the pool. An array's jobs have one owner and one pool."""
    if (first := array.jobs.order_by("pk").first()) is None:
        raise Conflict(f"The jobs of array {array.pk} have been deleted.")
    require_changeable(by, first)
    return lock_pools(first.pool_id)[first.pool_id]
