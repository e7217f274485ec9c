"""Working out one job's forecast: when it will start, and which allowed change would help."""

import copy
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, TypedDict

from django.conf import settings
from django.utils import timezone

from core.services.runs import RunFailed
from core.validators import MAX_INT
from scheduler import engine
from scheduler.engine.forecast import TOO_FAR, IsTimeUp, forecast
from scheduler.engine.snapshot import NEVER
from scheduler.engine.suggestions import Elsewhere, suggest
from scheduler.engine.trials import Trials
from scheduler.forecasting import pool_forecasts
from scheduler.forecasting.queue_front import front
from scheduler.models import Job, JobForecast, Pool
from scheduler.queries import snapshots
from scheduler.queries.access import pools_open_to
from scheduler.services import profiles, rules

DRAFTED = (
    *("name", "command", "priority", "nodes", "cpus", "memory_mb", "gpus", "labels"),
    *("time_limit_s", "dataset", "held", "after", "after_outcome", "retries", "workdir"),
    *("launch", "nodelist", "exclude", "exclusive", "conditions", "sbatch", "grace_s"),
    *("preemptible", "image", "node_rules", "expected_s"),
)
DRAFT_ID = MAX_INT**2
TIMEOUT_S = 4
MAX_OTHER_POOLS = 8
TOO_DEEP = "it is too far back in the queue for a forecast"


class Result(TypedDict):
    """The result of a job's forecast. Times are seconds since the epoch."""

    start: float | None
    note: str
    suggestions: list[dict[str, Any]]


def compute(job_forecast: JobForecast) -> dict[str, Any]:
    """Work out a job's forecast, and return the fields to store."""
    is_time_up, now = pool_forecasts.timer(TIMEOUT_S), timezone.now()
    pool = Pool.objects.get(
        pk=job_forecast.job.pool_id if job_forecast.job else job_forecast.pool_id
    )
    stamp = pool_forecasts.start_stamp()
    job = (
        Job.objects.get(pk=job_forecast.job_id)
        if job_forecast.job_id
        else _drafted(job_forecast, now)
    )
    found = _simulate(job, pool, now, is_time_up) if pool.kind.places_jobs else _ask_system(job)
    return {"result": found, "pool": pool, **stamp()}


def not_yet_handed_over(pool: Pool) -> str:
    return f"only {pool.kind.system} could tell, and {pool.kind.system} gets it later"


def _drafted(job_forecast: JobForecast, now: datetime) -> Job:
    if job_forecast.draft is None or job_forecast.by is None:
        raise RunFailed("Whoever asked for it has been deleted.")
    job = Job(**job_forecast.draft, pk=DRAFT_ID, pool=job_forecast.pool, owner=job_forecast.by)
    job.queued_since = now
    job.not_before = job.not_before and datetime.fromisoformat(str(job.not_before))
    return job


def _ask_system(job: Job) -> Result:
    """Ask the outside system, unless the job would first wait for something here."""
    if job.held or job.after or job.not_before:
        return Result(start=None, note=not_yet_handed_over(job.pool), suggestions=[])
    start, note = job.pool.kind.estimate(job)
    return Result(start=start, note=note, suggestions=[])


def _simulate(job: Job, pool: Pool, now: datetime, is_time_up: IsTimeUp) -> Result:
    trials, ours = _trials(job, pool, now, is_time_up, is_queued_there=True)
    if not job.is_queued or ours.id not in trials.simulation.queue.by_id:
        return Result(start=None, note="", suggestions=[])
    # Half of the time is kept for the suggestions.
    is_half_up = (lambda: True) if trials.is_cut else pool_forecasts.timer(TIMEOUT_S / 2)
    starts, notes = forecast(trials.simulation, [ours.id], is_half_up)
    note = notes.get(ours.id, "")
    # Against a start that is not known, only a start at once is sure to be sooner.
    if is_unsure := note == TOO_FAR:
        note, trials.is_cut = TOO_DEEP if trials.is_cut else note, True

    elsewhere: dict[str, Elsewhere] = {
        moved.pool.name: partial(_trials, moved, moved.pool, now, is_time_up)
        for moved in _in_other_pools(job)
    }
    advised = profiles.advised_for_similar(job)
    found = suggest(trials, ours, starts.get(ours.id, NEVER), advised=advised, pools=elsewhere)
    found = [each for each in found if each.start == trials.now or not is_unsure]
    suggestions = [{"change": s.change, "start": s.start, "words": s.words} for s in found]
    return Result(start=starts.get(ours.id), note=note, suggestions=suggestions)


def _trials(
    job: Job, pool: Pool, now: datetime, is_time_up: IsTimeUp, *, is_queued_there: bool = False
) -> tuple[Trials, engine.Job]:
    [ours] = snapshots.of_jobs([job])
    snapshot, is_cut = front(pool, now, also=ours)
    simulation = pool_forecasts.simulation(pool, snapshot)
    is_deep = ours not in simulation.queue.jobs[: settings.SHUNTER_FORECAST_DEPTH]
    if not is_queued_there:
        others = [each for each in snapshot.queue if each.id != ours.id]
        simulation = pool_forecasts.simulation(pool, replace(snapshot, queue=others))
    return Trials(simulation, is_time_up, is_cut=is_cut and is_deep), ours


def _in_other_pools(job: Job) -> list[Job]:
    """Return the job as it would be in each other pool to which its owner may move it."""
    if (owner := job.owner) is None or job.is_adopted:
        return []
    others = pools_open_to(owner).filter(executor=job.pool.executor).exclude(pk=job.pool_id)
    moves = []
    for pool in others if job.array_id is None else ():
        moved = copy.copy(job)
        moved.pool = pool
        rules.apply_defaults(moved)
        if rules.has_grown(job, moved):
            moved.queued_since = timezone.now()
        if not rules.faults(moved, owner):
            moves.append(moved)
    return moves[:MAX_OTHER_POOLS]
