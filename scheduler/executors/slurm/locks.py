"""One worker at a time polls a cluster. One that stalls loses its lock, and writes no more."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from scheduler.executors.slurm.commands import Commands
from scheduler.models import Cluster, Pool
from scheduler.services.locks import lock_pools

MARGIN_S = 15


class LockLost(Exception):
    """The lock expired, and another worker has taken it."""


@dataclass(frozen=True)
class ClusterLock:
    """A lock that expires unless it is renewed. `Cluster.claim` is its fencing token."""

    cluster: Cluster

    @property
    def commands(self) -> Commands:
        return Commands(self.cluster.conf, self.renew)

    @property
    def row(self) -> QuerySet[Cluster]:
        return Cluster.objects.filter(pk=self.cluster.pk, claim=self.cluster.claim)

    def renew(self, **fields: object) -> None:
        """Extend the lock, and store the fields on the cluster."""
        if not self.row.update(claimed_until=_deadline(), **fields):
            raise LockLost
        for name, value in fields.items():
            setattr(self.cluster, name, value)

    @contextmanager
    def writing(self) -> Iterator[dict[int, Pool]]:
        """Open a transaction that holds this lock and those of the pools, which it yields."""
        with transaction.atomic():
            self.renew()
            yield lock_pools(*self.cluster.pools.values_list("pk", flat=True))


@contextmanager
def locked_cluster(cluster_id: int) -> Iterator[ClusterLock | None]:
    """Lock the cluster for the block. Yields None if another worker has it."""
    free = Cluster.objects.filter(pk=cluster_id, claimed_until__lte=timezone.now())
    if cluster := free.first():
        cluster.claim += 1
    if not cluster or not free.filter(claim=cluster.claim - 1).update(
        claim=cluster.claim, claimed_until=_deadline()
    ):
        yield None
        return
    try:
        yield (lock := ClusterLock(cluster))
    except LockLost:
        pass
    finally:
        lock.row.update(claimed_until=timezone.now())


def _deadline() -> datetime:
    return timezone.now() + timedelta(seconds=settings.SHUNTER_SLURM_TIMEOUT_S + MARGIN_S)
