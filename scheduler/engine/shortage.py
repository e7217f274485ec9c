"""Why a request does not fit: what is short, where, and who holds it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TypedDict

from core.words import counted, listed
from scheduler.engine.claims import FixedClaims, claimed_nodes
from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.ledger import Ledger
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Request, node_kind
from scheduler.engine.words import RESOURCES, amount, figure

# These keep the reasons for a large pool with a varied queue from costing more than its cycle.
MAX_NODES_BLAMED = 500
MAX_REQUESTS_DETAILED = 100


class Shortage(TypedDict):
    resource: str
    needs: int
    free: int
    short: int


class ShortageReasons:
    """Words the reasons for jobs that do not fit. It is good until the ledger changes."""

    def __init__(self, ledger: Ledger, scheduler: str) -> None:
        self.ledger, self.scheduler = ledger, scheduler
        self._reasons: dict[tuple[Request, FixedClaims], Reason | None] = {}
        self._detailed_count = 0
        self._holdings: dict[tuple[str, str], dict[int, int]] = {}

    def reason(self, job: Job) -> Reason | None:
        """Return why the job does not fit, or None if it does."""
        key = job.request, self.ledger.fixed_claims_against(job, self.ledger.now)
        try:
            return self._reasons[key]
        except KeyError:
            reason = self._reasons[key] = None if self.ledger.fits(job) else self._word(*key)
            return reason

    def _word(self, request: Request, claims: FixedClaims) -> Reason:
        if self._detailed_count == MAX_REQUESTS_DETAILED:
            return self._brief
        self._detailed_count += 1
        return self._detailed(request, claims)

    @cached_property
    def _brief(self) -> Reason:
        message = "the running jobs leave no room for it"
        return Reason(self.scheduler, "resources", message, list(self.ledger.running), in_line=True)

    def _detailed(self, request: Request, claims: FixedClaims) -> Reason:
        claimed = claimed_nodes(claims)
        busy = list(islice(self._busy(request, claimed), max(MAX_NODES_BLAMED, request.nodes)))
        blockers: dict[int, int] = {}
        for free, shortages in busy:
            for each in shortages:
                blockers |= self._held(free.node.name, each["resource"])

        fitting = [free.node.name for free in self.ledger.fitting(request)]
        usable = [name for name in fitting if name not in claimed]
        figures: dict[str, object] = {"nodes_needed": request.nodes, "nodes_found": len(usable)}
        code, clauses = "resources", []
        if self.ledger.switches and len(usable) >= request.nodes:
            switch, most = self.ledger.switches.fullest(usable)
            code, figures = "topology", figures | {"nodes_connected": most}
            clauses.append(
                f"{len(usable):,} nodes are free but too scattered: it needs {request.nodes:,} "
                f"that are connected, and the most is {most:,}{switch and f', under {switch}'}"
            )
        elif request.nodes > 1 or not busy:
            clauses.append(f"{len(usable):,} of {request.nodes:,} nodes could be placed")
        if busy and code == "resources":
            nearest, shortages = busy[0]
            clauses.append(self._describe(nearest.node.name, shortages, has_others=len(busy) > 1))
            figures |= {"node": nearest.node.name, "shortages": shortages}
        if kept := claimed.intersection(fitting):
            purposes = {each.claim.purpose: None for each in claims if each.claim.nodes & kept}
            clauses.append(
                f"it would fit on {counted(len(kept), 'node')} kept for {listed(list(purposes))}"
            )
            figures["nodes_claimed"] = len(kept)
        message, topic = "; ".join(clauses), str(request)
        return Reason(self.scheduler, code, message, list(blockers), figures, topic, in_line=True)

    def _busy(
        self, request: Request, claimed: frozenset[str]
    ) -> Iterator[tuple[FreeCapacity, list[Shortage]]]:
        """Yield the nodes that would do if they were idle, the nearest to fitting first."""
        # Nodes that are alike may differ in name, for which a choice can ask.
        alike = [[free] for free in self.ledger.free.values()] if request.choice else self._alike
        groups = [
            (shortfall, group[0].position, group)
            for group in alike
            if (shortfall := group[0].shortfall(request)) and group[0].node.suits(request)
        ]
        for _, _, group in sorted(groups):
            shortages = _shortages(group[0], request)
            yield from ((free, shortages) for free in group if free.node.name not in claimed)

    @cached_property
    def _alike(self) -> list[list[FreeCapacity]]:
        """The nodes, in groups of one kind with the same amounts free."""
        groups: defaultdict[object, list[FreeCapacity]] = defaultdict(list)
        for free in self.ledger.free.values():
            groups[free.cpus, free.memory_mb, free.gpus, node_kind(free.node)].append(free)
        return list(groups.values())

    @cached_property
    def _jobs_by_node(self) -> dict[str, list[Job]]:
        jobs = defaultdict(list)
        for each in self.ledger.running.values():
            for placement in each.placements:
                jobs[placement.node].append(each.job)
        return jobs

    def _held(self, node: str, resource: str) -> dict[int, int]:
        """Return how much of the resource each job holds on the node, largest first."""
        if (node, resource) not in self._holdings:
            held = sorted((-getattr(j.request, resource), j.id) for j in self._jobs_by_node[node])
            self._holdings[node, resource] = {n: -negated for negated, n in held if negated}
        return self._holdings[node, resource]

    def _describe(self, node: str, shortages: Sequence[Shortage], *, has_others: bool) -> str:
        worst, *rest = shortages
        resource, needs, free = worst["resource"], worst["needs"], worst["free"]
        verb = "is" if free == 1 or resource == "memory_mb" else "are"
        where = f"{node}, the nearest fit" if has_others else node
        holders = [
            f"job {job_id} holds {figure(resource, held)}"
            for job_id, held in self._held(node, resource).items()
        ]
        also = listed([amount(each["resource"], each["short"]) for each in rest])
        return (
            f"needs {amount(resource, needs)}, {figure(resource, free)} {verb} free on {where} "
            f"({listed(holders)}){also and f'; it is also short of {also}'}"
        )


def _shortages(capacity: FreeCapacity, request: Request) -> list[Shortage]:
    """Return what the node is short of, the worst first."""
    amounts = ((r, getattr(request, r), max(getattr(capacity, r), 0)) for r in RESOURCES)
    shortages = [
        Shortage(resource=resource, needs=needs, free=free, short=needs - free)
        for resource, needs, free in amounts
        if needs > free
    ]
    return sorted(shortages, key=lambda each: each["short"] / each["needs"], reverse=True)
