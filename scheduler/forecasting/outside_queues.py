"""An outside system's queue, as a pool that the engine can run forward.

Its jobs keep the system's order, and are backfilled. Its limits, reservations and nodes' features
are not known, so what comes of it is only inferred.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import count, islice

from django.conf import settings
from django.db.models import F

from scheduler import engine
from scheduler.engine.snapshot import NodeChoice
from scheduler.models import Job, Node, Pool
from scheduler.models.hostlists import expand_hostlist
from scheduler.models.jobs import JobQuerySet
from scheduler.queries.run_times import OWNER


def pools_sharing_nodes(pool: Pool) -> list[int]:
    """Return the ids of the pool and of those that have any of its nodes."""
    sharing = Node.objects.filter(pool__cluster=pool.cluster_id, name__in=pool.nodes.values("name"))
    return list({pool.pk, *sharing.values_list("pool", flat=True)})


def snapshot(pool: Pool, now: datetime) -> engine.Snapshot:
    """Read the pool together with those that share its nodes, whose jobs compete with its own."""
    nodes, names = {}, defaultdict(set)
    for node in Node.objects.filter(pool__in=pools_sharing_nodes(pool)):
        names[node.pool_id].add(node.name)
        size = node.cpus, node.memory_mb, node.gpus
        nodes[node.name] = engine.Node(node.name, *size, live=node.is_up, drained=node.drained)
    choices = {pool_id: NodeChoice(frozenset(among)) for pool_id, among in names.items()}

    jobs = Job.objects.filter(pool__in=choices)
    theirs_first = F("external__priority").desc(nulls_last=True)
    line = jobs.in_line().order_by(theirs_first, "-effective_priority", "queued_since", "pk")
    waiting = [job for job, *_ in _read(line[: settings.SHUNTER_FORECAST_DEPTH], choices)]
    return engine.Snapshot(
        now=now.timestamp(),
        pool=engine.Pool(pool.name, aging_cap=0),
        nodes=list(nodes.values()),
        running=list(_running(jobs.running().filter(external__suspended=False), choices, nodes)),
        queue=[job._replace(priority=len(waiting) - n) for n, job in enumerate(waiting)],
    )


def _running(
    jobs: JobQuerySet, choices: Mapping[int, NodeChoice], nodes: Mapping[str, engine.Node]
) -> Iterator[engine.Running]:
    """Which GPUs a job has is not known, so each takes the next ones."""
    next_gpu = defaultdict[str, Iterator[int]](count)
    for job, hosts, started_at in _read(jobs, choices):
        placements = [
            engine.Placement(name, tuple(islice(next_gpu[name], job.request.gpus)))
            for name in hosts
            if name in nodes
        ]
        if placements and started_at:
            yield engine.Running(job, placements, started_at.timestamp())


def _read(
    jobs: JobQuerySet, choices: Mapping[int, NodeChoice]
) -> Iterator[tuple[engine.Job, Sequence[str], datetime | None]]:
    columns = ("pk", "pool", "name", "nodes", "cpus", "memory_mb", "gpus", "time_limit_s")
    rows = jobs.annotate(account=OWNER).values_list(
        *columns, "account", "queued_since", "started_at", "external__hosts", named=True
    )
    for row in rows:
        size = row.nodes, row.cpus, row.memory_mb or 0, row.gpus
        job = engine.Job(
            row.pk,
            engine.Request(*size, choice=choices[row.pool]),
            submitted_at=row.queued_since.timestamp(),
            owner=row.account,
            name=row.name,
            time_limit_s=row.time_limit_s,
        )
        yield job, expand_hostlist(row.external__hosts or ""), row.started_at
