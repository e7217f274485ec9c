import logging
import time

from celery import shared_task
from celery.signals import worker_ready
from django.db import close_old_connections

from core.services import pulses
from scheduler.executors import lease, worker
from scheduler.services import cycles, wakeups

log = logging.getLogger(__name__)

# A busy pool rests between cycles, so that a stream of submissions and endings is taken in lots.
REST_S = 0.08
_rested_at: dict[int, float] = {}


@shared_task(name=wakeups.CYCLE)
def cycle(pool_id: int) -> None:
    close_old_connections()
    time.sleep(max(_rested_at.pop(pool_id, 0) - time.monotonic(), 0))
    if wakeups.answer(pool_id) and cycles.run(pool_id):
        _rested_at[pool_id] = time.monotonic() + REST_S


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
