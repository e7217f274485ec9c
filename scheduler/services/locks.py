"""Row locks. They are always taken in the order node, pool, job."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from core.errors import Conflict
from scheduler.models import Job, Node, Pool


def lock_pools(*pool_ids: int) -> dict[int, Pool]:
    # `no_key` lets jobs be submitted to a pool while it is locked.
    pools = Pool.objects.select_for_update(no_key=True).filter(pk__in=pool_ids).order_by("pk")
    locked = {pool.pk: pool for pool in pools}
    if locked.keys() != set(pool_ids):
        raise Conflict("The pool has just been deleted.")
    return locked


@contextmanager
def locked_job(job: Job, *other_pools: Pool) -> Iterator[Job]:
    """Open a transaction in which nobody else changes the job, and yield it as it now stands."""
    with transaction.atomic():
        pools = lock_pools(job.pool_id, *(pool.pk for pool in other_pools))
        current = Job.objects.get(pk=job.pk)
        if current.pool_id != job.pool_id:
            raise Conflict(f"Job {job.pk} has just moved to another pool. Try again.")
        current.pool = pools[job.pool_id]
        yield current


@contextmanager
def locked_node(node: Node) -> Iterator[Node]:
    with transaction.atomic():
        current = Node.objects.select_for_update(no_key=True).filter(pk=node.pk).first()
        if current is None:
            raise Conflict(f"The node {node.name} has just been removed.")
        yield current
