"""Broker messages. Each is only a wake-up, sent after commit; the tick makes up for lost ones."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from django.db import DatabaseError, connection, transaction
from django.utils import timezone

from core import broker
from scheduler.models import Attempt, Delivery, Node, Pool, Wakeup
from shunter.common.broker import WAKE_NODE

log = logging.getLogger(__name__)

CYCLE = "scheduler.cycle"
RESTS_PER_CYCLE = 10
"""Where only time has passed, a long queue must leave the worker free for other pools."""


@dataclass(frozen=True)
class _WakePool:
    pool_id: int

    def __call__(self) -> None:
        try:
            if Wakeup.objects.get_or_create(pool_id=self.pool_id)[1]:
                broker.send(CYCLE, self.pool_id)
        except DatabaseError as error:
            log.warning("Cannot note a wake-up, so a timer will have to do: %s", error)


def wake_pool(pool_id: int) -> None:
    """However often it is called, a pool has one cycle pending."""
    wake = _WakePool(pool_id)
    if not any(pending == wake for _, pending, *_ in connection.run_on_commit):
        transaction.on_commit(wake)


def wake_waiting_pools() -> None:
    woken = set(Wakeup.objects.values_list("pool", flat=True))
    for pool in Pool.objects.all():
        since_s = (timezone.now() - pool.cycled_at).total_seconds() if pool.cycled_at else math.inf
        is_rested = since_s > RESTS_PER_CYCLE * min(pool.cycle_s, 3)
        if pool.pk in woken or (is_rested and (pool.cycle_error or pool.has_a_queue())):
            Wakeup.objects.get_or_create(pool=pool)
            broker.send(CYCLE, pool.pk)


def wake_nodes_with_undelivered_jobs() -> None:
    """An idle node asks only rarely, so a lost wake-up would keep its job waiting."""
    untold = Attempt.objects.open().filter(delivery=Delivery.ASSIGNED)
    wake_nodes(Node.objects.filter(listens=True, pk__in=untold.values("node")))


def answer(pool_id: int) -> bool:
    """Take a pool's wake-up. False if another cycle already has, as when a message is doubled."""
    return bool(Wakeup.objects.filter(pool=pool_id).delete()[0])


def wake_nodes(nodes: Iterable[Node]) -> None:
    for queue in {node.queue for node in nodes if node.listens and node.is_up}:
        transaction.on_commit(partial(broker.send, WAKE_NODE, queue=queue))
