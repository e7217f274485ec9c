"""Why a request finds no room: what is short, where, and who holds it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TypedDict

from core.words import listed
from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.ledger import Ledger
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Request
from scheduler.engine.words import RESOURCES, amount, figure

# These keep the words for a large pool with a varied queue from costing more than its cycle.
MAX_NODES_BLAMED = 500
MAX_REQUESTS_DETAILED = 100


class Shortage(TypedDict):
    resource: str
    needs: int
    free: int
    short: int


class Shortages:
    """Reasons for a ledger as it stands."""

    def __init__(self, ledger: Ledger, scheduler: str) -> None:
        self.ledger, self.scheduler = ledger, scheduler
        self._reasons: dict[Request, Reason] = {}
        self._holdings: dict[tuple[str, str], dict[int, int]] = {}

    def reason(self, request: Request) -> Reason:
        if (reason := self._reasons.get(request)) is None:
            is_detailed = len(self._reasons) < MAX_REQUESTS_DETAILED
            reason = self._reasons[request] = (
                self._detailed(request) if is_detailed else self._brief
            )
        return reason

    @cached_property
    def _brief(self) -> Reason:
        message = "the running jobs leave no room for it"
        return Reason(self.scheduler, "resources", message, list(self.ledger.running), in_line=True)

    def _detailed(self, request: Request) -> Reason:
        busy = list(islice(self._busy(request), max(MAX_NODES_BLAMED, request.nodes)))
        blockers: dict[int, int] = {}
        for room, shortages in busy:
            for each in shortages:
                blockers |= self._held(room, each["resource"])

        free = [room.node.name for room in self.ledger.fitting(request)]
        figures: dict[str, object] = {"nodes_needed": request.nodes, "nodes_found": len(free)}
        code, clauses = "resources", []
        if self.ledger.switches and len(free) >= request.nodes:
            switch, most = self.ledger.switches.fullest(free)
            code, figures = "topology", figures | {"nodes_connected": most}
            clauses.append(
                f"{len(free):,} nodes are free but too scattered: it needs {request.nodes:,} that "
                f"are connected, and the most is {most:,}{switch and f', under {switch}'}"
            )
        elif request.nodes > 1 or not busy:
            clauses.append(f"{len(free):,} of {request.nodes:,} nodes could be placed")
        if busy and code == "resources":
            nearest, shortages = busy[0]
            clauses.append(self._describe(nearest, shortages, others=len(busy) > 1))
            figures |= {"node": nearest.node.name, "shortages": shortages}
        message, topic = "; ".join(clauses), str(request)
        return Reason(self.scheduler, code, message, list(blockers), figures, topic, in_line=True)

    def _busy(self, request: Request) -> Iterator[tuple[FreeCapacity, list[Shortage]]]:
        """The rooms that would do if they were empty, the nearest to fitting first."""
        lots = [
            (shortfall, rooms[0].number, rooms)
            for rooms in self._alike
            if (shortfall := rooms[0].shortfall(request)) and rooms[0].node.suits(request)
        ]
        for *_, rooms in sorted(lots):
            shortages = _shortages(rooms[0], request)
            yield from ((room, shortages) for room in rooms)

    @cached_property
    def _alike(self) -> list[list[FreeCapacity]]:
        lots: defaultdict[object, list[FreeCapacity]] = defaultdict(list)
        for room in self.ledger.rooms.values():
            lots[room[:3], room.node[1:]].append(room)
        return list(lots.values())

    @cached_property
    def _holders(self) -> dict[str, list[Job]]:
        holders = defaultdict(list)
        for job, placements, _ in self.ledger.running.values():
            for name, _gpus in placements:
                holders[name].append(job)
        return holders

    def _held(self, room: FreeCapacity, resource: str) -> dict[int, int]:
        """How much of the resource each job holds, largest first."""
        if (key := (room.node.name, resource)) not in self._holdings:
            held = sorted((-getattr(j.request, resource), j.id) for j in self._holders[key[0]])
            self._holdings[key] = {job_id: -less for less, job_id in held if less}
        return self._holdings[key]

    def _describe(self, room: FreeCapacity, shortages: Sequence[Shortage], *, others: bool) -> str:
        worst, *rest = shortages
        resource, needs, free = worst["resource"], worst["needs"], worst["free"]
        verb = "is" if free == 1 or resource == "memory_mb" else "are"
        where = f"{room.node.name}, the nearest fit" if others else room.node.name
        holders = [
            f"job {job_id} holds {figure(resource, held)}"
            for job_id, held in self._held(room, resource).items()
        ]
        also = listed([amount(each["resource"], each["short"]) for each in rest])
        return (
            f"needs {amount(resource, needs)}, {figure(resource, free)} {verb} free on {where} "
            f"({listed(holders)}){also and f'; it is also short of {also}'}"
        )


def _shortages(room: FreeCapacity, request: Request) -> list[Shortage]:
    """The worst first."""
    figures = ((r, getattr(request, r), max(getattr(room, r), 0)) for r in RESOURCES)
    shortages = [
        Shortage(resource=resource, needs=needs, free=free, short=needs - free)
        for resource, needs, free in figures
        if needs > free
    ]
    return sorted(shortages, key=lambda each: each["short"] / each["needs"], reverse=True)
