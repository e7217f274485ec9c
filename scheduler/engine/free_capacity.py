"""What is left of one node."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from scheduler.engine.snapshot import Node, Placement, Request


class FreeCapacity(NamedTuple):
    """CPUs and memory are negative if the node shrank under its jobs.

    Rooms sort best fit first, which leaves whole nodes and GPU nodes to the jobs that need them.
    """

    gpus: int
    cpus: int
    memory_mb: int
    number: int
    node: Node
    gpu_bits: int

    @classmethod
    def of(cls, number: int, node: Node) -> Self:
        return cls(node.gpus, node.cpus, node.memory_mb, number, node, (1 << node.gpus) - 1)

    def fits(self, request: Request) -> bool:
        return (
            self.cpus >= request.cpus
            and self.gpus >= request.gpus
            and (self.memory_mb >= request.memory_mb or not request.memory_mb)
            and self.node.accepts(request)
        )

    def placement(self, request: Request) -> Placement:
        """With the lowest free GPU numbers."""
        if not request.gpus:
            return Placement(self.node.name)
        free = [gpu for gpu in range(self.node.gpus) if self.gpu_bits >> gpu & 1]
        return Placement(self.node.name, tuple(free[: request.gpus]))

    def taken(self, request: Request, gpus: Sequence[int]) -> "FreeCapacity":
        _, cpus, memory_mb, number, node, bits = self
        for gpu in gpus:
            bits &= ~(1 << gpu)
        cpus, memory_mb = cpus - request.cpus, memory_mb - request.memory_mb
        return FreeCapacity(bits.bit_count(), cpus, memory_mb, number, node, bits)

    def given_back(self, request: Request, gpus: Sequence[int]) -> "FreeCapacity":
        _, cpus, memory_mb, number, node, bits = self
        for gpu in gpus:
            bits |= (gpu < node.gpus) << gpu
        cpus, memory_mb = cpus + request.cpus, memory_mb + request.memory_mb
        return FreeCapacity(bits.bit_count(), cpus, memory_mb, number, node, bits)

    def shortfall(self, request: Request) -> float:
        """How far it is from fitting: the missing shares of the three resources, added up."""
        return _lack(self.cpus, request.cpus) + (
            _lack(self.memory_mb, request.memory_mb) + _lack(self.gpus, request.gpus)
        )


def _lack(free: int, needs: int) -> float:
    return 1 - max(free, 0) / needs if needs and needs > free else 0
