import logging
import time
from collections import defaultdict
from typing import Any

from celery import shared_task
from celery.signals import worker_ready

from core import broker
from core.services import pulses, runs
from scheduler import executors
from scheduler.forecasting import job_forecasts, likely_starts, lookahead, pool_forecasts, replays
from scheduler.models import JobForecast, Replay
from scheduler.queries.snapshots import QueueCache
from scheduler.services import (
    accounting,
    attempts,
    cycles,
    maintenance,
    pool_history,
    retention,
    timer,
    wakeups,
)
from scheduler.services.turns import Turns
from shunter.common.roles import Role

log = logging.getLogger(__name__)

_caches: defaultdict[int, QueueCache] = defaultdict(QueueCache)
_turns = Turns()
_site = timer.SiteWatcher()


@shared_task(name=wakeups.CYCLE)
def cycle(pool_id: int) -> None:
    if delay_s := _turns.delay_s(pool_id, began := time.monotonic()):
        broker.send_later(delay_s, wakeups.CYCLE, pool_id)
    elif wakeups.take(pool_id):
        result = cycles.run(pool_id, _caches[pool_id])
        _turns.record(pool_id, began=began, ended=time.monotonic(), started_jobs=result.started > 0)


@shared_task(name="scheduler.tick")
def tick() -> None:
    """Make up for lost messages, and notice what only time changes."""
    pulses.beat(pulses.SCHEDULER)
    ticks = [executor.tick for executor in executors.registered()]
    waking = (wakeups.send_again, _site.wake_pools_if_changed, timer.wake_due_pools)
    stopping = (attempts.finalize_old_losses, maintenance.stop_jobs_in_the_way)
    for chore in (*ticks, *stopping, *waking):
        try:
            chore()
        except Exception:
            log.exception("%s failed", chore.__qualname__)


@shared_task(name="scheduler.expire")
def expire() -> None:
    retention.expire()


@shared_task(name="scheduler.store_usage")
def store_usage() -> None:
    accounting.store_due()


@shared_task(name="scheduler.sample_pools")
def sample_pools() -> None:
    pool_history.sample_pools()


@shared_task(name="scheduler.forecast")
def forecast() -> None:
    pool_forecasts.refresh_due()
    job_forecasts.delete_old()


@shared_task(name="scheduler.forecast_likely_starts")
def forecast_likely_starts() -> None:
    likely_starts.refresh_due()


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
