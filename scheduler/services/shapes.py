"""Fits what a script leaves open to the pool's nodes: how many it takes, and how much of each.

A job has one size on all of its nodes, so these choices are made when it is submitted.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

from django.utils import timezone

from scheduler import engine
from scheduler.engine.ledger import Ledger
from scheduler.engine.snapshot import NodeChoice
from scheduler.models import Job, Pool
from scheduler.queries import snapshots
from scheduler.sbatch import values
from scheduler.sbatch.sizes import Shape, Sizes

MAX_NODES = 4096
"""No job is spread over more nodes than this, unless it names the number."""


class Candidates:
    """The nodes of a pool that have a job's labels and that its node lists allow."""

    def __init__(self, pool: Pool, labels: Sequence[str], nodelist: str, exclude: str) -> None:
        self.pool, self.labels = pool, tuple(labels)
        among, excluded = frozenset(values.hosts(nodelist)), frozenset(values.hosts(exclude))
        self.choice = NodeChoice(among or None, excluded)

    @cached_property
    def in_pool(self) -> list[engine.Node]:
        return snapshots.nodes(self.pool)

    def limit_to(self, names: Iterable[str]) -> None:
        self.choice = self.choice._replace(among=frozenset(names))

    def suiting(self, shape: Shape) -> list[engine.Node]:
        request = self._request(shape)
        return [node for node in self.in_pool if node.suits(request)]

    def best_shape(self, sizes: Sizes) -> Shape:
        """Return the fewest nodes that can ever do or, of a range, the most that are free now."""
        if len(shapes := list(sizes.shapes(MAX_NODES))) == 1:
            return shapes[0]
        if sizes.wants_max_nodes and self.pool.kind.places_jobs:
            running = snapshots.RunningCache().read(self.pool)
            rules, now = snapshots.rules(self.pool), timezone.now().timestamp()
            ledger = Ledger(engine.Snapshot(now, rules, self.in_pool, running))
            for shape in reversed(shapes):
                if ledger.has_capacity(self._request(shape)):
                    return shape
        possible = (each for each in shapes if each.nodes <= len(self.in_pool))
        return next((s for s in possible if len(self.suiting(s)) >= s.nodes), shapes[0])

    def all_memory(self, shape: Shape) -> int | None:
        """Return the memory of the smallest node that suits, which every such node has."""
        return min((node.memory_mb for node in self.suiting(shape)), default=0) or None

    def _request(self, shape: Shape) -> engine.Request:
        size = shape.nodes, shape.cpus, shape.memory_mb or 0, shape.gpus
        return engine.Request(*size, labels=self.labels, choice=self.choice)


def fill_nodes(job: Job) -> None:
    """Give an exclusive job all CPUs and GPUs of the smallest kind of node that has enough."""
    if not job.pool.kind.places_jobs:
        return
    candidates = Candidates(job.pool, job.labels, job.nodelist, job.exclude)
    suiting = candidates.suiting(Shape(job.nodes, job.cpus, job.gpus, job.memory_mb))
    for cpus in sorted({node.cpus for node in suiting}):
        if len(alike := [node for node in suiting if node.cpus == cpus]) >= job.nodes:
            job.cpus, job.gpus = cpus, min(node.gpus for node in alike)
            return
