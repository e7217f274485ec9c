import heapq
from collections.abc import Sequence
from typing import TypedDict

from core.words import listed
from scheduler.engine.ledger import Ledger, Room
from scheduler.engine.protocol import Reason, Reservation
from scheduler.engine.snapshot import Job, Placement, Request, Snapshot
from scheduler.engine.words import RESOURCES, amount, figure


class Shortage(TypedDict):
    resource: str
    needs: int
    free: int
    short: int


class CapacityScheduler:
    """Reserves CPUs, memory and particular GPUs, never more than there is."""

    name = "CapacityScheduler"

    def refresh(self, snapshot: Snapshot) -> None:
        self._ledger = Ledger(snapshot)
        self._refusals: dict[Request, Reason] = {}

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | Reservation:
        request = job.request
        if refusal := self._refusals.get(request):
            return refusal
        fitting = [room for room in self._ledger.rooms.values() if room.fits(request)]
        if len(fitting) < request.nodes:
            self._refusals[request] = self._refuse(request, placed=len(fitting))
            return self._refusals[request]

        # Best fit, GPUs first: whole nodes and GPU nodes are left to the jobs that need them.
        best = heapq.nsmallest(request.nodes, fitting, key=lambda r: (r.gpus, r.cpus, r.memory_mb))
        placements = [
            Placement(room.node.name, tuple(sorted(room.gpu_numbers)[: request.gpus]))
            for room in best
        ]
        self._ledger.take(job, placements)
        self._refusals.clear()

        def undo() -> None:
            self._ledger.give_back(job, placements)
            self._refusals.clear()

        return Reservation(undo, placements)

    def _refuse(self, request: Request, placed: int) -> Reason:
        busy = [
            (room, _shortages(room, request))
            for room in self._ledger.rooms.values()
            if room.node.suits(request) and not room.fits(request)
        ]
        busy.sort(key=lambda pair: sum(map(_severity, pair[1])))
        blockers = {
            job_id: None
            for room, shortages in busy
            for each in shortages
            for job_id in _holdings(room, each["resource"])
        }

        clauses = []
        figures: dict[str, object] = {"nodes_needed": request.nodes, "nodes_found": placed}
        if request.nodes > 1 or not busy:
            clauses.append(f"{placed:,} of {request.nodes:,} nodes could be placed")
        if busy:
            nearest, shortages = busy[0]
            clauses.append(_describe(nearest, shortages, others=len(busy) > 1))
            figures |= {"node": nearest.node.name, "shortages": shortages}
        message = "; ".join(clauses)
        return Reason(
            self.name, "resources", message, list(blockers), figures, str(request), in_line=True
        )


def _shortages(room: Room, request: Request) -> list[Shortage]:
    """The worst first."""
    figures = ((r, getattr(request, r), max(getattr(room, r), 0)) for r in RESOURCES)
    shortages = [
        Shortage(resource=resource, needs=needs, free=free, short=needs - free)
        for resource, needs, free in figures
        if needs > free
    ]
    return sorted(shortages, key=_severity, reverse=True)


def _severity(shortage: Shortage) -> float:
    return shortage["short"] / shortage["needs"]


def _holdings(room: Room, resource: str) -> dict[int, int]:
    """How much of the resource each job holds, largest first."""
    held = ((job_id, getattr(request, resource)) for job_id, request in room.holders.items())
    return dict(sorted((pair for pair in held if pair[1]), key=lambda pair: (-pair[1], pair[0])))


def _describe(room: Room, shortages: Sequence[Shortage], *, others: bool) -> str:
    worst, *rest = shortages
    resource, needs, free = worst["resource"], worst["needs"], worst["free"]
    verb = "is" if free == 1 or resource == "memory_mb" else "are"
    where = f"{room.node.name}, the nearest fit" if others else room.node.name
    holders = [
        f"job {job_id} holds {figure(resource, held)}"
        for job_id, held in _holdings(room, resource).items()
    ]
    also = listed([amount(each["resource"], each["short"]) for each in rest])
    return (
        f"needs {amount(resource, needs)}, {figure(resource, free)} {verb} free on {where} "
        f"({listed(holders)}){also and f'; it is also short of {also}'}"
    )
