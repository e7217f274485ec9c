"""Broker messages. Each is only a wake-up, sent after commit; the tick makes up for lost ones."""

import logging
import math
from functools import partial

from django.db import DatabaseError, transaction
from django.utils import timezone

from core import broker
from scheduler.models import Pool, Wakeup

log = logging.getLogger(__name__)

CYCLE = "scheduler.cycle"
IDLE_PER_CYCLE = 10
"""The timer waits so many times a cycle's length, so that a long queue leaves the worker free."""


def wake_pool(pool_id: int) -> None:
    """Ask for a cycle. However often this is called, a pool has one cycle pending."""
    transaction.on_commit(partial(_send, pool_id))


def wake_waiting_pools() -> None:
    """Send pending wake-ups again, and wake the pools in which time alone may start a job."""
    woken = set(Wakeup.objects.values_list("pool", flat=True))
    for pool in Pool.objects.all():
        since_s = (timezone.now() - pool.cycled_at).total_seconds() if pool.cycled_at else math.inf
        is_due = since_s > IDLE_PER_CYCLE * min(pool.cycle_s, 3)
        if pool.pk in woken or (is_due and (pool.cycle_error or pool.has_a_queue())):
            Wakeup.objects.get_or_create(pool=pool)
            broker.send(CYCLE, pool.pk)


def take(pool_id: int) -> bool:
    """Take a pool's wake-up. False if another cycle already has, as when a message is doubled."""
    return bool(Wakeup.objects.filter(pool=pool_id).delete()[0])


def _send(pool_id: int) -> None:
    try:
        if Wakeup.objects.get_or_create(pool_id=pool_id)[1]:
            broker.send(CYCLE, pool_id)
    except DatabaseError as error:
        log.warning("Cannot note a wake-up, so a timer will have to do: %s", error)
