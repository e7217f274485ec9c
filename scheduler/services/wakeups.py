"""Broker messages. Each is only a wake-up, sent after commit; the tick makes up for lost ones."""

import logging
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.db import DatabaseError, transaction
from django.utils import timezone

from core import broker
from scheduler.models import Wakeup

log = logging.getLogger(__name__)

CYCLE = "scheduler.cycle"


def wake_pool(pool_id: int) -> None:
    """Ask for a cycle. However often this is called, a pool has one cycle pending."""
    transaction.on_commit(partial(_send, pool_id))


def send_again() -> None:
    """Repeat the messages of wake-ups that still wait, but not once for each tick in a backlog."""
    now = timezone.now()
    old = Wakeup.objects.filter(sent_at__lt=now - timedelta(seconds=settings.SHUNTER_TICK_S))
    for pool_id in list(old.values_list("pool", flat=True)):
        if Wakeup.objects.filter(pool=pool_id).update(sent_at=now):
            broker.send(CYCLE, pool_id)


def take(pool_id: int) -> bool:
    """Take a pool's wake-up. False if another cycle already has, as when a message is doubled."""
    return bool(Wakeup.objects.filter(pool=pool_id).delete()[0])


def _send(pool_id: int) -> None:
    try:
        if Wakeup.objects.get_or_create(pool_id=pool_id)[1]:
            broker.send(CYCLE, pool_id)
    except DatabaseError as error:
        log.warning("Cannot note a wake-up, so a timer will have to do: %s", error)
