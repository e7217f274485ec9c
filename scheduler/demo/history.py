"""A made-up month for a demo pool. The engine decides when each job started, and why it waited."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import numpy as np
from django.utils import timezone

from core import sql
from scheduler import engine
from scheduler.demo.queues import user_called
from scheduler.engine.policies import PoolChain
from scheduler.engine.replay import Workload, replayed
from scheduler.engine.replay_forecasts import ArrivalForecast, Forecaster
from scheduler.engine.words import RESOURCES
from scheduler.models import Attempt, Cause, FirstForecast, Job, JobState, Pool, PoolHour
from scheduler.queries.snapshots.pools import build_snapshot
from scheduler.queries.usage import tries
from scheduler.queries.usage.records import Amounts, Record
from scheduler.services import accounting, events, lifecycle, pool_history
from scheduler.services.lifecycle import Change, Ending, Move
from topology.fabric.hostlist import fold

DAYS, HOUR = 30, 3600
FORECAST_EVERY = 4


class Work(NamedTuple):
    name: str
    owner: str
    per_day: float
    nodes: int
    gpus: int
    hours: float
    busy: float
    """The share of its GPUs' time that it uses."""


WORK = (
    Work("pretrain-7b", "demo-research", 0.9, 6, 8, 11, 0.93),
    Work("long-context", "demo-research", 2, 2, 8, 7, 0.85),
    Work("finetune", "demo-research", 4, 1, 8, 3, 0.7),
    Work("scale-up", "demo-release", 0.5, 10, 8, 3, 0.9),
    Work("evaluate", "demo-release", 3, 1, 8, 0.6, 0.45),
    Work("distil", "demo-ci", 2, 2, 8, 5, 0.6),
    Work("lr-sweep", "demo-student", 6, 1, 2, 1, 0.55),
    Work("notebook", "demo-student", 1.5, 1, 4, 8, 0.08),
)


def seed_month(pool: Pool) -> None:
    """Give the idle pool past jobs, with their usage, first forecasts and hourly samples."""
    now = timezone.now()
    machine = replace(build_snapshot(pool, now, []), claims=())
    workload = _workload(machine)
    forecaster = Forecaster(partial(PoolChain, pool.policy), FORECAST_EVERY)
    starts = replayed(PoolChain(pool.policy), workload, on_arrival=forecaster.note_arrival).starts
    ends = {n: (run.started_at or 0) + workload.run_times[n] for n, run in starts.items()}
    runs = [run for n, run in sorted(starts.items()) if ends[n] < machine.now - HOUR]

    ids = _store_jobs(pool, runs, ends)
    accounting.store(list(ids.values()), _measured(runs, ids, now))
    FirstForecast.objects.bulk_create(
        _first_forecast(pool, ids[run.job.id], run.job, forecast)
        for run in runs
        if (forecast := forecaster.forecasts.get(run.job.id)) and forecast.likely
    )
    PoolHour.objects.bulk_create(_hours(pool, machine, runs, ends))


def _workload(machine: engine.Snapshot) -> Workload:
    rng, arrivals = random.Random(7), []
    for work in WORK:
        for _ in range(round(work.per_day * DAYS * 1.25)):
            at = machine.now - rng.uniform(0, DAYS * 24 * HOUR)
            if _moment(at).weekday() < 5 or rng.random() < 0.3:
                arrivals.append((round(at), work))
    jobs, run_times = [], {}
    for number, (at, work) in enumerate(sorted(arrivals), start=1):
        request = engine.Request(work.nodes, 6 * work.gpus, 32 * 1024 * work.gpus, work.gpus)
        limit_s = round(3 * work.hours * HOUR)
        job = engine.Job(number, request, submitted_at=at, time_limit_s=limit_s)
        jobs.append(job._replace(owner=work.owner, name=work.name))
        run_times[number] = min(round(rng.lognormvariate(0, 0.35) * work.hours * HOUR), limit_s)
    return Workload(machine, jobs, run_times)


def _store_jobs(
    pool: Pool, runs: Sequence[engine.Running], ends: Mapping[int, float]
) -> dict[int, int]:
    """Take the jobs through their life cycle. Returns each one's id, by its number."""
    owners = {work.owner: user_called(work.owner).pk for work in WORK}
    nodes = {node.name: node for node in pool.nodes.all()}
    rows = [
        {"pool_id": pool.pk, "owner_id": owners[job.owner], "name": job.name}
        | {name: getattr(job.request, name) for name in ("nodes", *RESOURCES)}
        | dict.fromkeys(("submitted_at", "queued_since"), _moment(job.submitted_at))
        | {"time_limit_s": job.time_limit_s}
        for job in (run.job for run in runs)
    ]
    ids = dict(zip((run.job.id for run in runs), sql.insert(Job, rows), strict=True))
    event = {"pool_id": pool.pk, "text": "Submitted (demo data)"}
    lifecycle.create({ids[r.job.id]: event | {"at": _moment(r.job.submitted_at)} for r in runs})
    starts, endings, parts = [], [], []
    for run in runs:
        pk, start, end = ids[run.job.id], _moment(run.started_at), _moment(ends[run.job.id])
        starts.append(Change(pk, f"Granted on {fold(sorted(run.nodes))}", start))
        endings.append(
            Change(pk, at=end, ending=Ending(JobState.SUCCEEDED, Cause.RETURNED, end, 0))
        )
        common = {"job_id": pk, "started_at": start, "ended_at": end, "exit_code": 0}
        common |= {"outcome": JobState.SUCCEEDED, "cause": Cause.RETURNED}
        parts += [
            Attempt(rank=rank, node=nodes[name], node_name=name, gpus=list(gpus), **common)
            for rank, (name, gpus) in enumerate(run.placements)
        ]
    lifecycle.apply(Move.START, starts)
    sql.insert_instances(parts)
    lifecycle.apply(Move.END, endings)
    events.silence(ids.values())
    return ids


def _measured(
    runs: Sequence[engine.Running], ids: Mapping[int, int], now: datetime
) -> Iterator[Record]:
    """Yield the jobs' records, as if each had been profiled."""
    for work in WORK:
        job_ids = [ids[run.job.id] for run in runs if run.job.name == work.name]
        for record in tries.of_jobs(job_ids, now):
            held = Amounts(*record.amounts)
            amounts = held._replace(
                cpu_measured_s=held.cpu_s,
                gpu_measured_s=held.gpu_s,
                cpu_used_s=held.cpu_s * work.busy / 2,
                gpu_used_s=held.gpu_s * work.busy,
            )
            yield record._replace(amounts=np.array(amounts))


def _first_forecast(pool: Pool, pk: int, job: engine.Job, made: ArrivalForecast) -> FirstForecast:
    at = job.submitted_at or 0
    expected_s, likely, early, late = (each and each - at for each in made)
    waits = {"drawn": [early, likely, late], "given": [early, likely, late]}
    return FirstForecast(job_id=pk, pool=pool, made_at=_moment(at), expected_s=expected_s, **waits)


def _hours(
    pool: Pool, machine: engine.Snapshot, runs: Sequence[engine.Running], ends: Mapping[int, float]
) -> Iterator[PoolHour]:
    """Sample the middle of each hour, with a cycle for the reasons."""
    last, chain = int(machine.now) // HOUR * HOUR, PoolChain(pool.policy)
    offered = {name: sum(getattr(node, name) for node in machine.nodes) for name in RESOURCES}
    for start in range(last - DAYS * 24 * HOUR, last, HOUR):
        now = start + HOUR / 2
        active = [run for run in runs if (run.job.submitted_at or 0) <= now < ends[run.job.id]]
        running = [run for run in active if (run.started_at or 0) <= now]
        queue = [run.job for run in active if (run.started_at or 0) > now]
        snapshot = replace(machine, now=now, running=running, queue=queue)
        reasons = list(engine.run_cycle(chain, snapshot).waits.values()) if queue else []
        requests = [run.job.request for run in running]
        sample = pool_history.Sample(
            held={name: sum(r.nodes * getattr(r, name) for r in requests) for name in RESOURCES},
            offered=offered,
            waited=Counter(reason.code for reason in reasons),
            short=Counter("gpus" for reason in reasons if reason.in_line),  # They run out first.
        )
        pool_history.add(
            hour := PoolHour(pool=pool, start=_moment(start)), sample, _moment(now), HOUR
        )
        yield hour


def _moment(seconds: float | None) -> datetime:
    return datetime.fromtimestamp(seconds or 0, UTC)
