"""What is free on each node, who holds the rest, and until when."""

import copy
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Protocol, Self

from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.snapshot import NEVER, Job, Request, Running, Snapshot


class Claim(Protocol):
    """FreeCapacity that is kept for a waiting job from some time on. See booking.py."""

    @property
    def at(self) -> float: ...
    def is_over_by(self, end: float, /) -> bool: ...
    def spare(
        self, rooms: Iterable[FreeCapacity], request: Request, /
    ) -> Iterator[FreeCapacity]: ...
    def note(self, started: Running, /) -> None: ...


class Ledger:
    """The rooms of a snapshot's available nodes. No question costs as much as all the nodes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.now, self.switches = snapshot.now, snapshot.switches
        self.rooms = rooms = {
            node.name: FreeCapacity.of(number, node)
            for number, node in enumerate(snapshot.nodes)
            if node.available
        }
        for job, placements, _ in snapshot.running:
            for name, gpus in placements:
                if name in rooms:
                    rooms[name] = rooms[name].taken(job.request, gpus)
        self.running = {each.job.id: each for each in snapshot.running}
        self.ends = sorted((each.latest_end, each.job.id) for each in snapshot.running)
        self.claim: Claim | None = None
        self._open = sorted(room for room in rooms.values() if room.cpus > 0)
        self._answers: dict[tuple[Request, Claim | None], list[FreeCapacity] | None] = {}

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.rooms, twin.running = self.rooms.copy(), self.running.copy()
        twin.ends, twin._open, twin._answers = self.ends.copy(), self._open.copy(), {}
        return twin

    def fitting(self, request: Request) -> Iterator[FreeCapacity]:
        """Best fit first. Each run of rooms that are too small is passed in one jump."""
        rooms: list[Any] = self._open
        cpus, memory_mb = request.cpus, request.memory_mb or -NEVER
        at = bisect_left(rooms, (request.gpus, cpus, memory_mb))
        while at < len(rooms):
            room = rooms[at]
            if room.cpus < cpus or room.memory_mb < memory_mb:
                at = bisect_left(rooms, (room.gpus, max(room.cpus, cpus), memory_mb), at)
                continue
            if room.node.accepts(request):
                yield room
            at += 1

    def has_capacity(self, request: Request) -> bool:
        """Claimed or not."""
        return self._find(request, None) is not None

    def place(self, job: Job) -> list[FreeCapacity] | None:
        """Where the job would go now, without touching what is claimed."""
        claim = self.claim
        if claim and claim.is_over_by(job.latest_end(self.now)):
            claim = None
        return self._find(job.request, claim)

    def choose(self, rooms: Iterable[FreeCapacity], count: int) -> list[FreeCapacity] | None:
        """So many of the rooms, which come best first, as the network allows."""
        if count == 1 or self.switches is None:
            best = list(islice(rooms, count))
            return best if len(best) == count else None
        named = {room.node.name: room for room in rooms}
        chosen = self.switches.choose(list(named), count) if len(named) >= count else None
        return [named[name] for name in chosen] if chosen else None

    def take(self, started: Running) -> None:
        job = started.job
        self.running[job.id] = started
        insort(self.ends, (started.latest_end, job.id))
        for name, gpus in started.placements:
            self._set(self.rooms[name].taken(job.request, gpus))
        if self.claim:
            self.claim.note(started)

    def give_back(self, job_id: int) -> Running:
        ended = self.running.pop(job_id)
        del self.ends[bisect_left(self.ends, (ended.latest_end, job_id))]
        for name, gpus in ended.placements:
            if name in self.rooms:
                self._set(self.rooms[name].given_back(ended.job.request, gpus))
        return ended

    def _find(self, request: Request, claim: Claim | None) -> list[FreeCapacity] | None:
        try:
            return self._answers[request, claim]
        except KeyError:
            rooms = claim.spare(self.fitting(request), request) if claim else self.fitting(request)
            found = self._answers[request, claim] = self.choose(rooms, request.nodes)
            return found

    def _set(self, room: FreeCapacity) -> None:
        if (old := self.rooms[room.node.name]).cpus > 0:
            del self._open[bisect_left(self._open, old)]
        if room.cpus > 0:
            insort(self._open, room)
        self.rooms[room.node.name] = room
        self._answers.clear()
