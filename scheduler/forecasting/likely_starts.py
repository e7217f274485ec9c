"""Each pool's likely starts: learnt from its ended jobs, and calibrated on its own past errors."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice

from django.utils import timezone

from core.batches import batches
from scheduler import engine
from scheduler.engine.likely import Calibration, Waits, drawn_waits
from scheduler.engine.policies import PoolChain
from scheduler.engine.simulation import Simulation
from scheduler.forecasting import outside_queues, pool_forecasts, scores
from scheduler.forecasting.queue_front import front
from scheduler.models import Job, LikelyForecast, Policy, Pool
from scheduler.queries import run_times

DEPTH = 200
TIMEOUT_S = 10


def refresh_due() -> None:
    pool_forecasts.keep_fresh(Pool.objects.all(), LikelyForecast, refresh)


def refresh(pool: Pool) -> None:
    stamp, now, history = (
        pool_forecasts.start_stamp(),
        timezone.now(),
        run_times.of_pools(_competing(pool)),
    )
    found: dict[int, Waits] = {}
    if history.is_enough:
        simulation = _simulation(pool, now)
        wanted = list(islice(_own(pool, [job.id for job in simulation.queue.jobs]), DEPTH))
        drawn = drawn_waits(simulation, wanted, history, pool_forecasts.timer(TIMEOUT_S))
        calibration = Calibration.of(scores.outcomes(pool))
        found = {pk: calibration.applied_to(waits) for pk, waits in drawn.items()}
        scores.keep_first(pool, now, drawn, found)
    starts = {pk: [now.timestamp() + wait_s for wait_s in waits] for pk, waits in found.items()}
    fields = {"starts": starts, "has_history": history.is_enough}
    LikelyForecast.objects.update_or_create(pool=pool, defaults=fields | stamp())


def _competing(pool: Pool) -> list[int]:
    return [pool.pk] if pool.kind.places_jobs else outside_queues.pools_sharing_nodes(pool)


def _simulation(pool: Pool, now: datetime) -> Simulation:
    if pool.kind.places_jobs:
        return pool_forecasts.simulation(pool, _with_work_named(front(pool, now).snapshot))
    snapshot = _with_work_named(outside_queues.snapshot(pool, now))
    return Simulation(PoolChain(Policy.BACKFILL), snapshot)


def _own(pool: Pool, job_ids: Sequence[int]) -> Iterable[int]:
    """An outside system's queue has the jobs of other pools too."""
    if pool.kind.places_jobs:
        return job_ids
    own = set(pool.jobs.filter(pk__in=job_ids).values_list("pk", flat=True))
    return filter(own.__contains__, job_ids)


def _with_work_named(snapshot: engine.Snapshot) -> engine.Snapshot:
    jobs = [*snapshot.queue, *(each.job for each in snapshot.running)]
    unnamed = batches(job.id for job in jobs if not job.name)
    work = dict(
        row
        for ids in unnamed
        for row in Job.objects.filter(pk__in=ids).values_list("pk", run_times.WORK)
    )

    def named(job: engine.Job) -> engine.Job:
        return job._replace(name=work[job.id]) if work.get(job.id) else job

    running = [each._replace(job=named(each.job)) for each in snapshot.running]
    return replace(snapshot, queue=list(map(named, snapshot.queue)), running=running)
