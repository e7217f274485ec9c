"""Backfill's reservation: when the first waiting job can start, and what must stay free for it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.ledger import Ledger
from scheduler.engine.snapshot import NEVER, Job, Request, Running


@dataclass(eq=False, slots=True)
class BackfillClaim:
    """It names no particular nodes while more would do than the job needs."""

    job: Job
    at: float
    rooms: dict[str, FreeCapacity]
    """Those that it counts on, as they will be by then."""

    @classmethod
    def earliest(cls, ledger: Ledger, job: Job) -> Self:
        """Lets the running jobs reach their limits, one after another, until the job fits."""
        request, tally = job.request, _Tally(ledger, job.request)
        for room in ledger.fitting(request):
            tally.add(room)
        at, later = NEVER, dict[str, FreeCapacity]()
        for end, job_id in ledger.ends:
            if end > at or end == NEVER:
                break
            holder, placements, _ = ledger.running[job_id]
            for name, gpus in placements:
                if before := later.get(name) or ledger.rooms.get(name):
                    later[name] = room = before.given_back(holder.request, gpus)
                    if room.fits(request) and tally.add(room):
                        at = max(end, ledger.now)
        if at < NEVER:
            return cls(job, at, tally.connected())

        # No limit promises room. The nearest rooms are kept, or the job could starve.
        suitable = [room for room in (ledger.rooms | later).values() if room.node.suits(request)]
        suitable.sort(key=lambda room: room.shortfall(request))
        nearest = ledger.choose(suitable, request.nodes) or []
        return cls(job, NEVER, {room.node.name: room for room in nearest})

    def is_over_by(self, end: float) -> bool:
        return end <= self.at and end < NEVER

    def spare(self, rooms: Iterable[FreeCapacity], request: Request) -> Iterator[FreeCapacity]:
        """Those that a job which outlasts the booking may take, even all together."""
        surplus = len(self.rooms) - self.job.request.nodes
        for room in rooms:
            kept = self.rooms.get(room.node.name)
            if kept is None or self._leaves_enough(kept, request):
                yield room
            elif surplus > 0:
                surplus -= 1
                yield room

    def note(self, started: Running) -> None:
        if self.is_over_by(started.latest_end):
            return
        for name, gpus in started.placements:
            if kept := self.rooms.get(name):
                if self._leaves_enough(kept, started.job.request):
                    self.rooms[name] = kept.taken(started.job.request, gpus)
                else:
                    del self.rooms[name]

    def _leaves_enough(self, kept: FreeCapacity, other: Request) -> bool:
        ours = self.job.request
        return (
            other.cpus <= kept.cpus - ours.cpus
            and other.memory_mb <= max(kept.memory_mb - ours.memory_mb, 0)
            and other.gpus <= max(kept.gpus - ours.gpus, 0)
        )


class _Tally:
    """The rooms that a request fits, by the top switches that connect them."""

    def __init__(self, ledger: Ledger, request: Request) -> None:
        self.needed = request.nodes
        self.switches = ledger.switches if request.nodes > 1 else None
        self.rooms: dict[str, FreeCapacity] = {}
        self.counts: Counter[int] = Counter()

    def add(self, room: FreeCapacity) -> bool:
        """Returns whether it is one of enough."""
        is_new = room.node.name not in self.rooms
        self.rooms[room.node.name] = room
        if self.switches is None:
            return len(self.rooms) >= self.needed
        tops = self.switches.tops_of(room.node.name)
        self.counts.update(tops if is_new else ())
        return any(self.counts[top] >= self.needed for top in tops)

    def connected(self) -> dict[str, FreeCapacity]:
        if self.switches is None:
            return self.rooms
        first = min(top for top, count in self.counts.items() if count >= self.needed)
        below = self.switches.all[first].nodes
        return {name: room for name, room in self.rooms.items() if name in below}
