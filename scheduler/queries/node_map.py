"""A pool's nodes as a map: what each GPU is doing now.

A map has at most MAX_TILES tiles. In a larger pool each stands for a range of nodes, which has a
map of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet, TextChoices

from scheduler.models import Attempt, Node, NodeState, Pool
from scheduler.queries import idle_gpus

MAX_TILES = 32


class Use(TextChoices):
    HELD = "held", "Held"
    IDLE = "idle", "Idle though held"
    FOREIGN = "foreign", "In use outside its job"
    FREE = "free", "Free"
    RESETTING = "resetting", "Being reset"
    DRAINED = "drained", "Drained"
    DOWN = "down", "Down"


class Gpu(NamedTuple):
    number: int
    use: Use
    job: int | None


class NodeRow(NamedTuple):
    id: int
    name: str
    cpus: int
    gpus: int
    state: str
    drained: bool
    fault: str
    resetting_until: datetime | None
    foreign_gpus: list[int]
    taken_cpus: int
    taken_gpus: int

    def unheld_use(self, now: datetime) -> Use:
        """Return the use of whatever no job holds on the node."""
        if self.state != NodeState.UP:
            return Use.DOWN
        if self.drained or self.fault:
            return Use.DRAINED
        return Use.RESETTING if self.resetting_until and self.resetting_until > now else Use.FREE


@dataclass
class Tile:
    """One node, or a range of them. It counts their GPUs or, if they have none, their CPUs."""

    offset: int
    nodes: Sequence[NodeRow]
    counts: Counter[Use] = field(default_factory=Counter)
    gpus: list[Gpu] = field(default_factory=list)
    """Only for a single node."""

    def __post_init__(self) -> None:
        self.resource = "gpus" if any(each.gpus for each in self.nodes) else "cpus"
        self.total = sum(getattr(each, self.resource) for each in self.nodes)
        self.size = len(self.nodes)
        self.node = self.nodes[0].id if self.size == 1 else None

    @property
    def name(self) -> str:
        return self.nodes[0].name + (f" – {self.nodes[-1].name}" if self.size > 1 else "")


@dataclass
class NodeMap:
    pool: Pool
    at: datetime
    tiles: list[Tile]
    whole: Tile | None
    """All of the tiles together."""


def of_pool(pool: Pool, now: datetime, *, offset: int = 0, size: int | None = None) -> NodeMap:
    """Map the pool, or `size` of its nodes from `offset` on, in the order they were added."""
    return _map(pool, pool.nodes.all()[offset : size and offset + size], offset, now)


def of_node(node: Node, now: datetime) -> list[Gpu]:
    return [
        g for t in _map(node.pool, Node.objects.filter(pk=node.pk), 0, now).tiles for g in t.gpus
    ]


def attempts_on(pool: Pool, nodes: Sequence[NodeRow]) -> QuerySet[Attempt]:
    return Attempt.objects.filter(node__pool=pool, node__gte=nodes[0].id, node__lte=nodes[-1].id)


def _map(pool: Pool, found: QuerySet[Node], offset: int, now: datetime) -> NodeMap:
    if not (nodes := list(map(NodeRow._make, found.values_list(*NodeRow._fields)))):
        return NodeMap(pool, now, [], None)
    holdings, whole = _Holdings(pool, nodes, now), Tile(offset, nodes)
    step = -(-len(nodes) // MAX_TILES)
    tiles = [Tile(offset + n, nodes[n : n + step]) for n in range(0, len(nodes), step)]
    for tile in tiles:
        for node in tile.nodes:
            for use, count in holdings.counts(node, tile.resource):
                tile.counts[use] += count
        if tile.node:
            tile.gpus = holdings.gpus(tile.nodes[0])
        if tile.resource == whole.resource:
            whole.counts.update(tile.counts)
    return NodeMap(pool, now, tiles, whole)


class _Holdings:
    """What running jobs hold on some nodes."""

    def __init__(self, pool: Pool, nodes: Sequence[NodeRow], now: datetime) -> None:
        self.now, self.cpus = now, Counter[int]()
        self.job_by_gpu: defaultdict[int, dict[int, int]] = defaultdict(dict)
        gpus_by_job = {}
        rows = attempts_on(pool, nodes).filter(ended_at=None).order_by()
        for node_id, job_id, gpus, cpus, job_gpus, job_nodes in rows.values_list(
            "node", "job", "gpus", "job__cpus", "job__gpus", "job__nodes"
        ):
            self.cpus[node_id] += cpus
            if gpus:
                self.job_by_gpu[node_id] |= dict.fromkeys(gpus, job_id)
                gpus_by_job[job_id] = job_gpus * job_nodes
        is_sampled = pool.kind.has_profiles
        self.idle = idle_gpus.at_present(gpus_by_job, now.timestamp()) if is_sampled else set()

    def counts(self, node: NodeRow, resource: str) -> list[tuple[Use, int]]:
        if resource == "gpus" and (node.id in self.job_by_gpu or node.foreign_gpus):
            return [(gpu.use, 1) for gpu in self.gpus(node)]
        total = getattr(node, resource)
        held = node.taken_gpus if resource == "gpus" else self.cpus[node.id] + node.taken_cpus
        return [(Use.HELD, min(held, total)), (node.unheld_use(self.now), max(total - held, 0))]

    def gpus(self, node: NodeRow) -> list[Gpu]:
        """An outside system says only how many are taken, so there the first ones stand in."""
        jobs, unheld = self.job_by_gpu.get(node.id, {}), node.unheld_use(self.now)

        def use(number: int) -> Use:
            if number in node.foreign_gpus and unheld != Use.DOWN:
                return Use.FOREIGN
            if number in jobs or number < node.taken_gpus:
                return Use.IDLE if jobs.get(number) in self.idle else Use.HELD
            return unheld

        return [Gpu(number, use(number), jobs.get(number)) for number in range(node.gpus)]
