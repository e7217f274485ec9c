import logging

from celery import shared_task
from celery.signals import worker_ready
from django.db import close_old_connections

from core.services import pulses
from scheduler.executors import lease, worker
from scheduler.services import cycles, wakeups

log = logging.getLogger(__name__)


@shared_task(name=wakeups.CYCLE)
def cycle(pool_id: int) -> None:
    close_old_connections()
    if wakeups.answer(pool_id):
        cycles.run(pool_id)


@shared_task(name="scheduler.tick")
def tick() -> None:
    """The timer that makes up for lost messages, and notices what only time changes."""
    close_old_connections()
    pulses.beat(pulses.SCHEDULER)
    for chore in (worker.give_up_on_silent_nodes, lease.reclaim, wakeups.wake_waiting_pools):
        try:
            chore()
        except Exception:
            log.exception("%s failed", chore.__name__)


@worker_ready.connect
def tick_at_once(**kwargs: object) -> None:
    tick()
