"""How busy pools and nodes are, summed in SQL."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Count, Min, Q, QuerySet, Sum

from scheduler.engine.words import RESOURCES, figure
from scheduler.models import Attempt, Job, Node, NodeState, Pool
from scheduler.queries.queue_counts import QueueGroup

LABELS = {"cpus": "CPUs", "memory_mb": "Memory", "gpus": "GPUs"}


class Gauge(NamedTuple):
    resource: str
    used: int
    total: int

    @property
    def label(self) -> str:
        return LABELS[self.resource]

    def __str__(self) -> str:
        if self.resource == "memory_mb" and self.total >= 1024:
            used, total = (f"{n / 1024:,.1f}".removesuffix(".0") for n in (self.used, self.total))
            return f"{used} of {total} GB"
        return f"{self.used:,} of {figure(self.resource, self.total)}"


@dataclass(frozen=True)
class Load:
    pool: Pool
    gauges: list[Gauge]
    nodes: int = 0
    down: int = 0
    drained: int = 0
    running: int = 0
    suspended: int = 0
    queued: int = 0
    waiting_since: datetime | None = None

    @property
    def up(self) -> int:
        return self.nodes - self.down

    @property
    def active(self) -> int:
        return self.running + self.suspended + self.queued


def of_all_pools() -> list[Load]:
    return of_pools(list(Pool.objects.select_related("cluster")))


def of_pools(pools: Sequence[Pool], groups: Sequence[QueueGroup] | None = None) -> list[Load]:
    """Return each pool's load. For a single pool, its queue's groups spare another pass."""
    nodes, up = Node.objects.filter(pool__in=pools), Q(state=NodeState.UP)
    totals = _sums(nodes, "pool", **{name: Sum(name, filter=up) for name in RESOURCES})
    used = _held(Attempt.objects.filter(node__pool__in=pools), "node__pool")
    if external := [pool for pool in pools if not pool.kind.places_jobs]:
        taken = {name: Sum(f"taken_{name}") for name in RESOURCES}
        used |= _sums(nodes.filter(pool__in=external), "pool", **taken)
    node_counts = _sums(
        nodes,
        "pool",
        nodes=Count("pk"),
        down=Count("pk", filter=~up),
        drained=Count("pk", filter=Q(drained=True)),
    )
    jobs = Job.objects.filter(pool__in=pools)
    counts = {"running": Count("pk")}
    if external:
        paused = Q(external__suspended=True)
        counts = {"running": Count("pk", filter=~paused), "suspended": Count("pk", filter=paused)}
    running = _sums(jobs.running(), "pool", **counts)
    if groups is None:
        queued = _sums(jobs.queued(), "pool", queued=Count("pk"), waiting_since=Min("submitted_at"))
    else:
        queued = {pools[0].pk: {"queued": sum(lot.jobs for lot in groups)}}
    return [
        Load(
            pool,
            [g for g in _gauges(used.get(pool.pk, {}), totals.get(pool.pk, {})) if g.total],
            **node_counts.get(pool.pk, {}),
            **running.get(pool.pk, {}),
            **queued.get(pool.pk, {}),
        )
        for pool in pools
    ]


def count_down_nodes() -> int:
    """Count the machines that are down. One in several pools of a cluster has a row in each."""
    down = Node.objects.filter(state=NodeState.DOWN).order_by()
    shared = down.exclude(pool__cluster=None).values("pool__cluster", "name").distinct()
    return down.filter(pool__cluster=None).count() + shared.count()


def of_nodes(nodes: Sequence[Node]) -> list[tuple[Node, list[Gauge]]]:
    used = _held(Attempt.objects.filter(node__in=nodes), "node")
    taken = {n.pk: {name: getattr(n, f"taken_{name}") for name in RESOURCES} for n in nodes}
    return [(node, _gauges(used.get(node.pk) or taken[node.pk], vars(node))) for node in nodes]


def _held(attempts: QuerySet[Attempt], by: str) -> dict[int, dict[str, Any]]:
    sums = {name: Sum(f"job__{name}") for name in RESOURCES}
    return _sums(attempts.filter(ended_at=None), by, **sums)


def _sums(rows: QuerySet[Any], by: str, **aggregates: Any) -> dict[int, dict[str, Any]]:
    # Django refuses an aggregate that has a field's name, so they go by number.
    numbered = {f"sum{n}": aggregate for n, aggregate in enumerate(aggregates.values())}
    found = rows.order_by().values(by).annotate(**numbered).values_list(by, *numbered)
    return {key: dict(zip(aggregates, values, strict=True)) for key, *values in found}


def _gauges(used: dict[str, Any], totals: dict[str, Any]) -> list[Gauge]:
    return [Gauge(name, used.get(name) or 0, totals.get(name) or 0) for name in RESOURCES]
