"""What is free on one node."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from scheduler.engine.snapshot import Node, Placement, Request


class FreeCapacity(NamedTuple):
    """A node's free resources. CPUs and memory are negative if it shrank under its jobs.

    These sort best fit first, which leaves whole nodes and GPU nodes to the jobs that need them.
    """

    gpus: int
    cpus: int
    memory_mb: int
    position: int
    """The node's place in the snapshot, which breaks ties."""
    node: Node
    gpu_bits: int
    """Bit n is set if GPU n is free."""

    @classmethod
    def of_idle(cls, node: Node, position: int) -> Self:
        bits = (1 << node.gpus) - 1
        for gpu in node.foreign_gpus:
            bits &= ~(1 << gpu)
        return cls(bits.bit_count(), node.cpus, node.memory_mb, position, node, bits)

    def fits(self, request: Request) -> bool:
        return (
            self.cpus >= request.cpus
            and self.gpus >= request.gpus
            and (self.memory_mb >= request.memory_mb or not request.memory_mb)
            and self.node.accepts(request)
        )

    def parts(self, request: Request) -> Iterator["FreeCapacity"]:
        """Yield what is free before each of the request's parts that fit here."""
        free = self
        for _ in range(request.nodes if request.packs else 1):
            if not free.fits(request):
                return
            yield free
            free = free.minus(request, free.placement(request).gpus)

    def slots(self, request: Request) -> int:
        """Return how many of the request's parts fit here."""
        return sum(1 for _ in self.parts(request)) if request.packs else int(self.fits(request))

    def with_parts(self, request: Request, placements: Iterable[Placement]) -> "FreeCapacity":
        """Return what is free once those of the parts that are on this node have started."""
        free = self
        for name, gpus in placements:
            free = free.minus(request, gpus) if name == self.node.name else free
        return free

    def without_parts(self, request: Request, placements: Iterable[Placement]) -> "FreeCapacity":
        """Return what is free once those of the parts that are on this node have ended."""
        free = self
        for name, gpus in placements:
            free = free.plus(request, gpus) if name == self.node.name else free
        return free

    def has_gpu(self, gpu: int) -> bool:
        return bool(self.gpu_bits >> gpu & 1)

    def placement(self, request: Request) -> Placement:
        """Place the request on this node, with the lowest free GPU numbers."""
        if not request.gpus:
            return Placement(self.node.name)
        free = [gpu for gpu in range(self.node.gpus) if self.gpu_bits >> gpu & 1]
        return Placement(self.node.name, tuple(free[: request.gpus]))

    def minus(self, request: Request, gpus: Sequence[int]) -> "FreeCapacity":
        """Return what is free once a job has started with these GPUs."""
        bits = self.gpu_bits
        for gpu in gpus:
            bits &= ~(1 << gpu)
        cpus, memory_mb = self.cpus - request.cpus, self.memory_mb - request.memory_mb
        return FreeCapacity(bits.bit_count(), cpus, memory_mb, self.position, self.node, bits)

    def plus(self, request: Request, gpus: Sequence[int]) -> "FreeCapacity":
        """Return what is free once a job has ended. The node may since have lost its GPUs."""
        bits = self.gpu_bits
        for gpu in gpus:
            bits |= (gpu < self.node.gpus and gpu not in self.node.foreign_gpus) << gpu
        cpus, memory_mb = self.cpus + request.cpus, self.memory_mb + request.memory_mb
        return FreeCapacity(bits.bit_count(), cpus, memory_mb, self.position, self.node, bits)

    def shortfall(self, request: Request) -> float:
        """Return how far it is from fitting: the missing shares of the resources, added up."""
        return _missing_share(self.cpus, request.cpus) + (
            _missing_share(self.memory_mb, request.memory_mb)
            + _missing_share(self.gpus, request.gpus)
        )


def _missing_share(free: int, needs: int) -> float:
    return 1 - max(free, 0) / needs if needs and needs > free else 0
