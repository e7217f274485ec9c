import logging
import time
from collections import defaultdict
from typing import Any

from celery import shared_task
from celery.signals import worker_ready

from core.services import pulses, runs
from scheduler import executors
from scheduler.forecasting import job_forecasts, lookahead, pool_forecasts, replays
from scheduler.models import JobForecast, Replay
from scheduler.queries.snapshots import QueueCache
from scheduler.services import attempts, cycles, retention, wakeups
from shunter.common.roles import Role

log = logging.getLogger(__name__)

CYCLE_DELAY_S = 0.08
"""A busy pool pauses between cycles, so that a stream of changes is taken in batches."""
_next_cycle_at: dict[int, float] = {}
_caches: defaultdict[int, QueueCache] = defaultdict(QueueCache)


@shared_task(name=wakeups.CYCLE)
def cycle(pool_id: int) -> None:
    time.sleep(max(_next_cycle_at.pop(pool_id, 0) - time.monotonic(), 0))
    if wakeups.take(pool_id) and cycles.run(pool_id, _caches[pool_id]):
        _next_cycle_at[pool_id] = time.monotonic() + CYCLE_DELAY_S


@shared_task(name="scheduler.tick")
def tick() -> None:
    """Make up for lost messages, and notice what only time changes."""
    pulses.beat(pulses.SCHEDULER)
    ticks = [executor.tick for executor in executors.registered()]
    for chore in (*ticks, attempts.finalize_old_losses, wakeups.wake_waiting_pools):
        try:
            chore()
        except Exception:
            log.exception("%s failed", chore.__qualname__)


@shared_task(name="scheduler.expire")
def expire() -> None:
    retention.expire()


@shared_task(name="scheduler.forecast")
def forecast() -> None:
    pool_forecasts.refresh_due()
    job_forecasts.delete_old()


@shared_task(name=JobForecast.TASK)
def look_ahead(pk: int) -> None:
    runs.perform(JobForecast, pk, lambda run, _: lookahead.compute(run))


@shared_task(name=Replay.TASK)
def replay(pk: int) -> None:
    runs.perform(Replay, pk, replays.work)


@worker_ready.connect
def tick_at_start(sender: Any, **kwargs: object) -> None:
    if Role.CYCLES in sender.app.amqp.queues.consume_from:
        tick()
