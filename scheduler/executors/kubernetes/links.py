"""Which worker follows a pool, and pausing the pool while none can."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from uuid import uuid4

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from core import broker
from scheduler.models import KubernetesLink, Pool
from scheduler.services import changes
from scheduler.services.locks import lock_pools
from shunter.common.roles import Role

FOLLOW_TASK = "scheduler.follow_pool"
HELD_FOR = timedelta(seconds=10)

NOT_READ = "its cluster has not been read yet"
UNREADABLE = "its cluster cannot be read"
NO_WORKER = f"Shunter's {Role.KUBERNETES} worker is not running"


class LinkLost(Exception):
    """Another worker now follows the pool, or the pool has been deleted."""


class Holder:
    """One worker's hold on a pool. A worker that stalls loses it, and writes no more."""

    def __init__(self, pool_id: int) -> None:
        self.pool_id, self._token = pool_id, uuid4().hex
        self._renewed_at = timezone.now()

    def take(self) -> bool:
        now = timezone.now()
        free = KubernetesLink.objects.filter(Q(holder="") | Q(held_until__lte=now), pk=self.pool_id)
        return bool(free.update(holder=self._token, held_until=now + HELD_FOR))

    def renew(self, **fields: object) -> None:
        """Extend the hold, and store the fields on the link."""
        self._renewed_at = timezone.now()
        if not self._row.update(held_until=self._renewed_at + HELD_FOR, **fields):
            raise LinkLost

    def keep(self) -> None:
        """Renew the hold if slow calls have used up much of it."""
        if timezone.now() > self._renewed_at + HELD_FOR / 4:
            self.renew()

    @contextmanager
    def writing(self) -> Iterator[Pool]:
        """Open a transaction that holds the pool's lock, and yield the pool."""
        with transaction.atomic():
            pool = lock_pools(self.pool_id)[self.pool_id]
            self.renew()
            yield pool

    @property
    def _row(self) -> QuerySet[KubernetesLink]:
        return KubernetesLink.objects.filter(pk=self.pool_id, holder=self._token)


def wake(pool_id: int) -> None:
    transaction.on_commit(partial(broker.send, FOLLOW_TASK, pool_id, queue=Role.KUBERNETES))


def set_paused(pool: Pool, why: str) -> None:
    """Say why no job of the locked pool may start, or with "" let them start again."""
    if pool.paused != why:
        pool.paused = why
        pool.save(update_fields=["paused"])
        changes.record_settings(pool.pk)


def pause_unfollowed_pools() -> None:
    """Pause each pool whose worker has fallen silent: what Shunter knows of it is growing old."""
    silent = KubernetesLink.objects.filter(held_until__lt=timezone.now() - HELD_FOR)
    for pool_id in silent.exclude(pool__paused=NO_WORKER).values_list("pk", flat=True):
        with transaction.atomic():
            set_paused(lock_pools(pool_id)[pool_id], NO_WORKER)
