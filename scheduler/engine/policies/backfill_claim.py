"""Backfill's reservation: when the first waiting job can start, and what must stay free for it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple, Self

from scheduler.engine.claims import claimed_nodes
from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.ledger import Ledger, as_parts
from scheduler.engine.snapshot import NEVER, Job, Request, Running


class _Period(NamedTuple):
    """A span of start times over which fixed claims bar a job from the same nodes."""

    start: float
    end: float
    claimed: frozenset[str]


@dataclass(eq=False, slots=True)
class BackfillClaim:
    """A claim on enough capacity for one job, from the time when it can start.

    While more nodes would do than the job needs, it is tied to no particular ones.
    """

    job: Job
    start: float
    nodes: dict[str, FreeCapacity]
    """The nodes that it counts on, with what will be free on them by then."""
    reset_s: int = 0
    pods: Mapping[str, int] = field(default_factory=dict)
    """How many pods each node is for, where several may share one. That ties it to those nodes."""

    @classmethod
    def earliest(cls, ledger: Ledger, job: Job) -> Self:
        """Find the first time at which the job fits, if running jobs go on to their limits."""
        request = job.request
        for period in _periods(ledger, job):
            start, fitting, freed = _first_fit(ledger, request, period)
            if start < NEVER:
                nodes = fitting.connected()
                if request.packs:
                    return cls._packed(job, start, nodes, sorted(nodes.values()))
                return cls(job, start, nodes, ledger.reset_s)

        # No limit promises enough capacity. The nearest nodes are kept, or the job could starve.
        nodes = {n: free for n, free in (ledger.free | freed).items() if n not in period.claimed}
        nearest_first = sorted(nodes.values(), key=lambda free: free.shortfall(request))
        idle = (FreeCapacity.of_idle(free.node, free.position) for free in nearest_first)
        suitable = (free for free in idle if free.fits(request))
        if request.packs:
            return cls._packed(job, NEVER, nodes, suitable)
        nearest = ledger.choose(suitable, request) or []
        return cls(job, NEVER, {free.node.name: nodes[free.node.name] for free in nearest})

    @classmethod
    def _packed(
        cls, job: Job, start: float, nodes: Mapping[str, FreeCapacity], best: Iterable[FreeCapacity]
    ) -> Self:
        parts = islice(as_parts(best, job.request), job.request.nodes)
        pods = Counter(free.node.name for free in parts)
        return cls(job, start, {name: nodes[name] for name in pods}, pods=pods)

    def conflicts_with(self, job: Job, start: float | None) -> bool:
        end = job.latest_end(start) + self.reset_s
        return end > self.start or end == NEVER

    def spare(self, nodes: Iterable[FreeCapacity], request: Request) -> Iterator[FreeCapacity]:
        """Yield the nodes that a conflicting job may take, even all together."""
        surplus = 0 if self.pods else len(self.nodes) - self.job.request.nodes
        left: dict[str, FreeCapacity | None] = {}  # After the job's earlier pods on that node.
        for free in nodes:
            kept = left.get(name := free.node.name, self.nodes.get(name))
            if kept is None or self._leaves_enough(kept, request):
                if kept and request.packs:
                    left[name] = kept.minus(request, free.placement(request).gpus)
                yield free
            elif surplus > 0:
                surplus, left[name] = surplus - 1, None
                yield free

    def note_start(self, started: Running) -> None:
        if not self.conflicts_with(started.job, started.started_at):
            return
        for name, gpus in started.placements:
            if kept := self.nodes.get(name):
                if self._leaves_enough(kept, started.job.request):
                    self.nodes[name] = kept.minus(started.job.request, gpus)
                else:
                    del self.nodes[name]

    def _leaves_enough(self, kept: FreeCapacity, other: Request) -> bool:
        reserved, times = self.job.request, self.pods.get(kept.node.name, 1)
        return (
            other.cpus <= kept.cpus - times * reserved.cpus
            and other.memory_mb <= max(kept.memory_mb - times * reserved.memory_mb, 0)
            and other.gpus <= max(kept.gpus - times * reserved.gpus, 0)
        )


class _FittingNodes:
    """The nodes that a request fits, counted by the top switches that connect them."""

    def __init__(self, ledger: Ledger, request: Request) -> None:
        self.request, self.needed, self.packs = request, request.nodes, request.packs
        self.switches = ledger.switches if request.nodes > 1 and not self.packs else None
        self.pods = 0
        self.nodes: dict[str, FreeCapacity] = {}
        self.counts: Counter[int] = Counter()

    def add(self, free: FreeCapacity) -> bool:
        """Add or update a node. Return whether it is one of enough connected nodes."""
        is_new = (before := self.nodes.get(free.node.name)) is None
        self.nodes[free.node.name] = free
        if self.packs:
            self.pods += free.slots(self.request) - (before.slots(self.request) if before else 0)
            return self.pods >= self.needed
        if self.switches is None:
            return len(self.nodes) >= self.needed
        tops = self.switches.tops_of(free.node.name)
        self.counts.update(tops if is_new else ())
        return any(self.counts[top] >= self.needed for top in tops)

    def connected(self) -> dict[str, FreeCapacity]:
        """Return the nodes under the first top switch that has enough."""
        if self.switches is None:
            return self.nodes
        first = min(top for top, count in self.counts.items() if count >= self.needed)
        below = self.switches.all[first].nodes
        return {name: free for name, free in self.nodes.items() if name in below}


def _periods(ledger: Ledger, job: Job) -> list[_Period]:
    if not ledger.fixed_claims:
        return [_Period(ledger.now, NEVER, frozenset())]
    return [
        _Period(start, end, claimed_nodes(ledger.fixed_claims_against(job, start)))
        for start, end in pairwise([ledger.now, *ledger.claim_changes(job), NEVER])
    ]


def _first_fit(
    ledger: Ledger, request: Request, period: _Period
) -> tuple[float, _FittingNodes, dict[str, FreeCapacity]]:
    """End the running jobs at their limits, one after another, until the request fits.

    Return when it does within the period (or NEVER), the nodes that it then fits, and what is
    free on each node on which a job has ended.
    """
    start, fitting, freed = NEVER, _FittingNodes(ledger, request), dict[str, FreeCapacity]()
    for free in ledger.fitting_nodes(request):
        if free.node.name not in period.claimed and fitting.add(free):
            start = period.start
    for limit, job_id in ledger.ends:
        if (end := limit + ledger.reset_s) > start or end >= period.end:
            break
        ended = ledger.running[job_id]
        for name, gpus in ledger.returned_by(ended):
            if before := freed.get(name) or ledger.free.get(name):
                freed[name] = free = before.plus(ended.job.request, gpus)
                if free.fits(request) and name not in period.claimed and fitting.add(free):
                    start = max(end, period.start)
    return start, fitting, freed
