"""Recent use, as fair share counts it: CPU-seconds that fade with a half-life."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

from scheduler.engine.snapshot import Node, Request


class Tariff(NamedTuple):
    """What a megabyte and a GPU are worth in CPUs: as large a part of the pool."""

    memory_mb: float = 0
    gpus: float = 0

    @classmethod
    def of(cls, nodes: Iterable[Node]) -> Self:
        cpus, memory_mb, gpus = map(sum, zip((0, 0, 0), *(n[1:4] for n in nodes), strict=True))
        return cls(memory_mb and cpus / memory_mb, gpus and cpus / gpus)

    def rate(self, request: Request) -> float:
        """A job counts by whichever resource it holds the largest part of."""
        dearest = max(request.cpus, request.memory_mb * self.memory_mb, request.gpus * self.gpus)
        return request.nodes * dearest


def faded(used: float, seconds: float, half_life_s: float) -> float:
    return used * math.exp2(-max(seconds, 0) / half_life_s)


def accrued(rate: float, seconds: float, half_life_s: float) -> float:
    """What holding `rate` CPUs for so long counts as, at the end of that time."""
    decay = math.log(2) / half_life_s
    return rate * -math.expm1(-decay * max(seconds, 0)) / decay
