import logging
import time
from collections import defaultdict
from typing import Any

from celery import shared_task
from celery.signals import worker_ready

from core.services import pulses, runs
from scheduler.executors import lease, worker
from scheduler.executors.slurm import discovery, polling
from scheduler.forecasting import job_forecasts, lookahead, pool_forecasts, replays
from scheduler.models import Discovery, JobForecast, Replay
from scheduler.queries import snapshots
from scheduler.services import clusters, cycles, pools, retention, wakeups
from shunter.common.roles import Role

log = logging.getLogger(__name__)

# A busy pool rests between cycles, so that a stream of submissions and endings is taken in lots.
REST_S = 0.08
_rested_at: dict[int, float] = {}
_memories: defaultdict[int, snapshots.QueueCache] = defaultdict(snapshots.QueueCache)


@shared_task(name=wakeups.CYCLE)
def cycle(pool_id: int) -> None:
    time.sleep(max(_rested_at.pop(pool_id, 0) - time.monotonic(), 0))
    if not wakeups.answer(pool_id):
        return
    began = time.monotonic()
    if cycles.run(pool_id, _memories[pool_id]):
        _rested_at[pool_id] = time.monotonic() + REST_S
    pools.note_cycle(pool_id, time.monotonic() - began)


@shared_task(name="scheduler.tick")
def tick() -> None:
    """The timer that makes up for lost messages, and notices what only time changes."""
    pulses.beat(pulses.SCHEDULER)
    wakes = wakeups.wake_waiting_pools, wakeups.wake_nodes_with_undelivered_jobs
    for chore in (worker.mark_silent_nodes_down, lease.reclaim, *wakes):
        try:
            chore()
        except Exception:
            log.exception("%s failed", chore.__name__)


@shared_task(name="scheduler.expire")
def expire() -> None:
    retention.expire()


@shared_task(name="scheduler.forecast")
def forecast() -> None:
    pool_forecasts.refresh_due()
    job_forecasts.forget_old()


@shared_task(name=JobForecast.TASK)
def look_ahead(pk: int) -> None:
    runs.perform(JobForecast, pk, lambda job_forecast, _: lookahead.compute(job_forecast))


@shared_task(name=Replay.TASK)
def replay(pk: int) -> None:
    runs.perform(Replay, pk, replays.work)


@shared_task(name="scheduler.watch_clusters")
def watch_clusters() -> None:
    polling.poll_due_clusters()


@shared_task(name=clusters.ATTEND)
def poll_cluster(pk: int) -> None:
    polling.poll(pk)


@shared_task(name=Discovery.TASK)
def discover(pk: int) -> None:
    runs.perform(Discovery, pk, lambda run, _: discovery.discover(run))


@worker_ready.connect
def tick_at_once(sender: Any, **kwargs: object) -> None:
    if Role.CYCLES in sender.app.amqp.queues.consume_from:
        tick()
