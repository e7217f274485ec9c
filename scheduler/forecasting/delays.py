"""Whom a longer time limit for a running job would delay."""

from dataclasses import replace
from typing import NamedTuple

from django.utils import timezone

from scheduler import engine
from scheduler.engine.forecast import TOO_FAR, ExpectedStarts, forecast
from scheduler.engine.snapshot import NEVER
from scheduler.forecasting import pool_forecasts
from scheduler.forecasting.queue_front import front
from scheduler.models import Job

TIMEOUT_S = 2
"""For each of the two forecasts, since someone waits for the answer."""


class Delay(NamedTuple):
    job: engine.Job
    seconds: float
    """Infinite if the job would no longer have an expected start."""


class Delays(NamedTuple):
    found: list[Delay]
    """The soonest job first."""
    are_all: bool
    """False if the queue was too long to be looked at whole."""


def of_limit(job: Job, time_limit_s: int | None) -> Delays:
    """Compare the pool's forecast with the one that it would have with that limit."""
    snapshot, is_cut = front(job.pool, timezone.now())
    running = [
        each._replace(job=each.job._replace(time_limit_s=time_limit_s))
        if each.job.id == job.pk
        else each
        for each in snapshot.running
    ]
    before, after = _forecast(job, snapshot), _forecast(job, replace(snapshot, running=running))
    unknown = {pk for each in (before, after) for pk, note in each.notes.items() if note == TOO_FAR}
    known = [each for each in snapshot.queue if each.id in before.starts and each.id not in unknown]
    known.sort(key=lambda each: before.starts[each.id])
    delays = (Delay(j, after.starts.get(j.id, NEVER) - before.starts[j.id]) for j in known)
    return Delays([each for each in delays if each.seconds > 0], not (is_cut or unknown))


def _forecast(job: Job, snapshot: engine.Snapshot) -> ExpectedStarts:
    simulation = pool_forecasts.simulation(job.pool, snapshot)
    wanted = [each.id for each in snapshot.queue]
    return forecast(simulation, wanted, pool_forecasts.timer(TIMEOUT_S))
