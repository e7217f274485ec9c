"""Recent use, as fair share counts it: CPU-seconds that decay with a half-life."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

from scheduler.engine.snapshot import Node, Request


class UsageWeights(NamedTuple):
    """What a megabyte and a GPU count as in CPUs: the same fraction of the pool."""

    memory_mb: float = 0
    gpus: float = 0

    @classmethod
    def of(cls, nodes: Iterable[Node]) -> Self:
        cpus = memory_mb = gpus = 0
        for node in nodes:
            cpus += node.cpus
            memory_mb += node.memory_mb
            gpus += node.gpus
        return cls(memory_mb and cpus / memory_mb, gpus and cpus / gpus)

    def rate(self, request: Request) -> float:
        """Return what a job counts as in CPUs: by the resource of which it holds most."""
        dominant = max(request.cpus, request.memory_mb * self.memory_mb, request.gpus * self.gpus)
        return request.nodes * dominant


def decayed(used: float, seconds: float, half_life_s: float) -> float:
    """Return what is left of past use after so many seconds."""
    return used * math.exp2(-max(seconds, 0) / half_life_s)


def accrued(rate: float, seconds: float, half_life_s: float) -> float:
    """Return what holding `rate` CPUs for so long counts as, at the end of that time."""
    decay = math.log(2) / half_life_s
    return rate * -math.expm1(-decay * max(seconds, 0)) / decay
