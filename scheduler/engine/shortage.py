"""Why a request does not fit: what is short, where, and who holds it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import filterfalse, islice
from operator import attrgetter
from typing import TypedDict

from core.words import counted, listed
from scheduler.engine.claims import FixedClaims, claimed_nodes, describe
from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.ledger import Ledger
from scheduler.engine.occupancy import Occupancy
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Request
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

    def __init__(self, ledger: Ledger, occupancy: Occupancy, scheduler: str) -> None:
        self.ledger, self.scheduler, self._occupancy = ledger, scheduler, occupancy
        self._reasons: dict[tuple[Request, FixedClaims], Reason | None] = {}
        self._detailed_count = 0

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
        if not self._detailed_count:
            self._occupancy.catch_up(self.ledger)
        self._detailed_count += 1
        return self._detailed(request, claims)

    @cached_property
    def _brief(self) -> Reason:
        message = "the running jobs leave no room for it"
        return Reason(self.scheduler, "resources", message, list(self.ledger.running), in_line=True)

    def _detailed(self, request: Request, claims: FixedClaims) -> Reason:
        claimed = claimed_nodes(claims)
        busy, blockers = list(self._busy(request, claimed)), dict[int, None]()
        for nodes, shortages in busy:
            resources = tuple(each["resource"] for each in shortages)
            blockers |= dict.fromkeys(self._occupancy.holders(nodes, resources))

        fitting = [free.node.name for free in self.ledger.fitting(request)]
        usable = [name for name in fitting if name not in claimed]
        figures: dict[str, object] = {"nodes_needed": request.nodes, "nodes_found": len(usable)}
        code, clauses = "resources", []
        if self.ledger.switches and not request.packs and len(usable) >= request.nodes:
            switch, most = self.ledger.switches.fullest(usable)
            code, figures = "topology", figures | {"nodes_connected": most}
            clauses.append(
                f"{len(usable):,} nodes are free but too scattered: it needs {request.nodes:,} "
                f"that are connected, and the most is {most:,}{switch and f', under {switch}'}"
            )
        elif request.nodes > 1 or not (busy or fitting):
            parts = "pods" if request.packs else "nodes"
            clauses.append(f"{len(usable):,} of {request.nodes:,} {parts} could be placed")
        if busy and code == "resources":
            (nearest, *others), shortages = busy[0]
            has_others = bool(others) or len(busy) > 1
            clauses.append(self._describe(nearest, shortages, has_others=has_others))
            figures |= {"node": nearest, "shortages": shortages}
        if kept := claimed.intersection(fitting):
            in_the_way = [each.claim for each in claims if each.claim.nodes & kept]
            words, times = describe(in_the_way)
            clauses.append(f"it would fit on {counted(len(kept), 'node')} {words}")
            figures |= {"nodes_claimed": len(kept), **times}
            if self.ledger.has_capacity(request):
                code = "maintenance" if any(each.is_window for each in in_the_way) else "resetting"
        message, topic = "; ".join(clauses), str(request)
        return Reason(self.scheduler, code, message, list(blockers), figures, topic, in_line=True)

    def _busy(
        self, request: Request, claimed: frozenset[str]
    ) -> Iterator[tuple[list[str], list[Shortage]]]:
        """Yield the nodes that would do if they were idle, the nearest to fitting first."""
        alike = self._occupancy.alike()
        if request.choice:  # Nodes that are alike may differ in name, for which a choice can ask.
            alike = [[_after_its_pods(free, request)] for free in self.ledger.free.values()]
        groups = [
            (shortfall, group[0].position, group)
            for group in alike
            if (shortfall := group[0].shortfall(request)) and group[0].node.suits(request)
        ]
        left = max(MAX_NODES_BLAMED, request.nodes)
        for _, _, group in sorted(groups):
            unclaimed = filterfalse(claimed.__contains__, map(attrgetter("node.name"), group))
            if nodes := list(islice(unclaimed, left)):
                yield nodes, _shortages(group[0], request)
            if not (left := left - len(nodes)):
                return

    def _describe(self, node: str, shortages: Sequence[Shortage], *, has_others: bool) -> str:
        worst, *rest = shortages
        resource, needs, free = worst["resource"], worst["needs"], worst["free"]
        verb = "is" if free == 1 or resource == "memory_mb" else "are"
        where = f"{node}, the nearest fit" if has_others else node
        running = self.ledger.running
        holders = [
            f"job {job_id} {'is promised' if running[job_id].job.promise else 'holds'} "
            + figure(resource, held)
            for job_id, held in self._occupancy.held(node, resource).items()
        ]
        if resource == "gpus" and (foreign := self.ledger.free[node].node.foreign_gpus):
            holders.append(f"processes outside Shunter's jobs use {len(foreign)}")
        also = listed([amount(each["resource"], each["short"]) for each in rest])
        return (
            f"needs {amount(resource, needs)}, {figure(resource, free)} {verb} free on {where} "
            f"({listed(holders)}){also and f'; it is also short of {also}'}"
        )


def _after_its_pods(free: FreeCapacity, request: Request) -> FreeCapacity:
    """Return what stands between a node and one more pod of the request."""
    placed = [each.placement(request) for each in free.parts(request)] if request.packs else []
    is_full = FreeCapacity.of_idle(free.node, 0).slots(request) == len(placed) if placed else False
    return free if is_full else free.with_parts(request, placed)


def _shortages(capacity: FreeCapacity, request: Request) -> list[Shortage]:
    """Return what the node is short of, the worst first."""
    amounts = ((r, getattr(request, r), max(getattr(capacity, r), 0)) for r in RESOURCES)
    shortages = [
        Shortage(resource=resource, needs=needs, free=free, short=needs - free)
        for resource, needs, free in amounts
        if needs > free
    ]
    return sorted(shortages, key=lambda each: each["short"] / each["needs"], reverse=True)
