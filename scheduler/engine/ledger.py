"""What is free on each node, and who holds the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from scheduler.engine.snapshot import Job, Node, Placement, Request, Snapshot


@dataclass(slots=True)
class Room:
    """What is left of one node. CPUs and memory are negative if it shrank under its jobs."""

    node: Node
    cpus: int
    memory_mb: int
    gpu_numbers: set[int]
    holders: dict[int, Request] = field(default_factory=dict)

    @property
    def gpus(self) -> int:
        return len(self.gpu_numbers)

    def fits(self, request: Request) -> bool:
        return (
            self.cpus >= request.cpus
            and max(self.memory_mb, 0) >= request.memory_mb
            and self.gpus >= request.gpus
            and request.standing in self.node.admits
        )


class Ledger:
    """The rooms of a snapshot's live, undrained nodes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.rooms = {
            node.name: Room(node, node.cpus, node.memory_mb, set(range(node.gpus)))
            for node in snapshot.nodes
            if node.available
        }
        for job, placements, _ in snapshot.running:
            self.take(job, [place for place in placements if place.node in self.rooms])

    def take(self, job: Job, placements: Iterable[Placement]) -> None:
        for name, gpus in placements:
            room = self.rooms[name]
            room.cpus -= job.request.cpus
            room.memory_mb -= job.request.memory_mb
            room.gpu_numbers.difference_update(gpus)
            room.holders[job.id] = job.request

    def give_back(self, job: Job, placements: Iterable[Placement]) -> None:
        for name, gpus in placements:
            room = self.rooms[name]
            room.cpus += job.request.cpus
            room.memory_mb += job.request.memory_mb
            room.gpu_numbers.update(gpus)
            del room.holders[job.id]
