"""Rows, read into what the engine works on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db.models import QuerySet

from scheduler import access, engine
from scheduler.models import Attempt, Job, NodeState, Pool


class Stored(NamedTuple):
    """What a job's row said when it was read, so that a cycle writes only what differs."""

    reason_id: int | None
    effective_priority: int


def take(pool: Pool, now: datetime) -> tuple[engine.Snapshot, dict[int, Stored]]:
    rows = list(_read_jobs(pool.jobs.queued().order_by("id")))
    queue = [job for job, _ in rows]
    snapshot = engine.Snapshot(now.timestamp(), rules(pool), nodes(pool), _running(pool), queue)
    return snapshot, {job.id: stored for job, stored in rows}


def rules(pool: Pool) -> engine.Pool:
    return engine.Pool(pool.name, pool.aging_step_s, pool.aging_cap)


def nodes(pool: Pool) -> list[engine.Node]:
    admits = {is_root: access.admitted(pool, worker_is_root=is_root) for is_root in (False, True)}
    rows = pool.nodes.values_list(
        "name", "cpus", "memory_mb", "gpus", "state", "drained", "is_root"
    )
    return [
        engine.Node(name, cpus, memory_mb, gpus, state == NodeState.UP, drained, admits[is_root])
        for name, cpus, memory_mb, gpus, state, drained, is_root in rows
    ]


def of_jobs(jobs: Sequence[Job]) -> list[engine.Job]:
    """For jobs that are in hand, saved or not."""
    owner_of = cache(_owner)
    return [
        engine.Job(
            job.pk or 0,
            engine.Request(
                job.nodes, job.cpus, job.memory_mb or 0, job.gpus, owner_of(job.owner_id)[1]
            ),
            job.priority,
            job.submitted_at.timestamp(),
            job.held,
            owner_of(job.owner_id)[0],
            job.name,
            job.time_limit_s,
        )
        for job in jobs
    ]


def _running(pool: Pool) -> list[engine.Running]:
    attempts = Attempt.objects.open().filter(node__pool=pool)
    placements: defaultdict[int, list[engine.Placement]] = defaultdict(list)
    started: dict[int, float | None] = {}
    rows = attempts.values_list("job_id", "node_name", "gpus", "job__started_at")
    for job_id, node, gpus, started_at in rows:
        placements[job_id].append(engine.Placement(node, tuple(gpus)))
        started[job_id] = started_at.timestamp() if started_at else None
    jobs = _read_jobs(Job.objects.filter(pk__in=attempts.values("job_id")))
    return [engine.Running(j, placements[j.id], started[j.id]) for j, _ in jobs if j.id in started]


def _read_jobs(jobs: QuerySet[Job]) -> Iterator[tuple[engine.Job, Stored]]:
    # Tuples, because model instances take eight times as long to make.
    owner_of, shape = cache(_owner), cache(engine.Request)
    rows = jobs.values_list(
        *("id", "owner_id", "name", "priority", "submitted_at", "held", "time_limit_s"),
        *("nodes", "cpus", "memory_mb", "gpus", "reason_id", "effective_priority"),
    )
    for pk, owner_id, name, priority, at, held, limit, n, cpus, memory, gpus, *stored in list(rows):
        owner, standing = owner_of(owner_id)
        request = shape(n, cpus, memory or 0, gpus, standing)
        job = engine.Job(pk, request, priority, at.timestamp(), held, owner, name, limit)
        yield job, Stored(*stored)


def _owner(user_id: int) -> tuple[str, engine.Standing]:
    row = User.objects.values_list("username", "is_superuser", "unix_account__name").get(pk=user_id)
    username, is_superuser, account = row
    return username, access.standing(is_superuser=is_superuser, account=account)
