"""Rows, read into what the engine works on."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from django.db.models import Q

from datasets.models import Dataset
from scheduler import accounts, engine
from scheduler.models import Attempt, Job, NodeState, Pool

COLUMNS = (
    *("id", "owner_id", "name", "priority", "submitted_at", "held", "time_limit_s"),
    *("nodes", "cpus", "memory_mb", "gpus", "dataset"),
)

OwnerOf = Callable[[int], accounts.Submitter]


class Stored(NamedTuple):
    """What a job's row said when it was read, so that a cycle writes only what differs."""

    reason_id: int | None
    effective_priority: int


def take(pool: Pool, now: datetime) -> tuple[engine.Snapshot, dict[int, Stored]]:
    owner_of = cache(accounts.submitter)
    # Tuples, because model instances take eight times as long to make.
    rows = list(pool.jobs.queued().order_by("id").values_list(*Stored._fields, *COLUMNS))
    queue = [_job(owner_of, *row[2:]) for row in rows]
    running = _running(pool, owner_of)
    snapshot = engine.Snapshot(
        now.timestamp(), rules(pool), nodes(pool), running, queue, dataset_problems(queue)
    )
    return snapshot, {job.id: Stored(*row[:2]) for job, row in zip(queue, rows, strict=True)}


def rules(pool: Pool) -> engine.Pool:
    return engine.Pool(pool.name, pool.aging_step_s, pool.aging_cap)


def nodes(pool: Pool) -> list[engine.Node]:
    admits = {is_root: accounts.admitted(pool, is_root) for is_root in (False, True)}
    rows = pool.nodes.annotate(live=Q(state=NodeState.UP, fault=""))
    return [
        engine.Node(name, cpus, memory_mb, gpus, live, drained, admits[is_root])
        for name, cpus, memory_mb, gpus, live, drained, is_root in rows.values_list(
            "name", "cpus", "memory_mb", "gpus", "live", "drained", "is_root"
        )
    ]


def dataset_problems(jobs: Iterable[engine.Job]) -> dict[str, str]:
    if not (names := {job.dataset for job in jobs if job.dataset}):
        return {}
    found = Dataset.objects.filter(name__in=names).defer("contents")
    problems = dict.fromkeys(names, "has been deleted") | {
        d.name: d.standing.problem for d in found
    }
    return {name: problem for name, problem in problems.items() if problem}


def of_jobs(jobs: Sequence[Job]) -> list[engine.Job]:
    """For jobs that are in hand, saved or not."""
    owner_of = cache(accounts.submitter)
    return [_job(owner_of, *(getattr(job, name) for name in COLUMNS)) for job in jobs]


def _running(pool: Pool, owner_of: OwnerOf) -> list[engine.Running]:
    attempts = Attempt.objects.open().filter(node__pool=pool)
    columns = ("node_name", "gpus", "job__started_at", *(f"job__{name}" for name in COLUMNS))
    running: dict[int, tuple[engine.Job, list[engine.Placement], float]] = {}
    for node, gpus, started_at, *row in list(attempts.values_list(*columns)):
        job = _job(owner_of, *row)
        _, placements, _ = running.setdefault(job.id, (job, [], started_at.timestamp()))
        placements.append(engine.Placement(node, tuple(gpus)))
    return [engine.Running(*fields) for fields in running.values()]


def _job(owner_of: OwnerOf, *row: Any) -> engine.Job:
    pk, owner_id, name, priority, submitted_at, held, time_limit_s, *size, dataset = row
    nodes, cpus, memory, gpus = size
    owner = owner_of(owner_id)
    request = engine.Request(nodes, cpus, memory or 0, gpus, owner.standing)
    at = submitted_at.timestamp()
    return engine.Job(pk or 0, request, priority, at, held, owner.name, name, time_limit_s, dataset)
