"""A hold on some nodes from one time to another, and how to cut it at given times."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.models import UsageTotal
from scheduler.models.hostlists import expand_hostlist
from scheduler.models.validators import DAY_S

By = UsageTotal.By
SPANS = {
    By.HOLDER: (32 * DAY_S, DAY_S),
    By.NODE: (32 * DAY_S, DAY_S),
    By.POOL: (DAY_S, 3600, 900),
}
"""The lengths over which totals are stored. Every zone's midnight falls on a quarter of an hour."""


class Amounts(NamedTuple):
    """The fields of `UsageAmounts`."""

    cpu_s: float = 0
    gpu_s: float = 0
    cpu_measured_s: float = 0
    gpu_measured_s: float = 0
    cpu_used_s: float = 0
    gpu_used_s: float = 0
    starts: float = 0
    wait_s: float = 0


Vector = NDArray[np.float64]
"""`Amounts`, in a form that can be added and scaled."""
AT_START = np.array(Amounts(starts=1, wait_s=1))
SPREAD = 1 - AT_START


def new_sums() -> defaultdict[Any, Vector]:
    return defaultdict(partial(np.zeros, len(Amounts._fields)))


class Record(NamedTuple):
    """Its start and wait belong to its first moment, and the rest is spread evenly."""

    pool_id: int
    holder: str
    nodes: str
    start: float
    end: float
    amounts: Vector

    def cut(self, edges: Sequence[float]) -> Iterator[tuple[float, "Record"]]:
        """Yield its part between each two of the sorted edges, with the first of the two."""
        for n in range(max(bisect_right(edges, self.start) - 1, 0), len(edges) - 1):
            start, end = max(self.start, edges[n]), min(self.end, edges[n + 1])
            if (start, end) == (self.start, self.end):
                yield edges[n], self
                return
            if start >= end:
                return
            weights = SPREAD * ((end - start) / (self.end - self.start))
            if start == self.start:
                weights += AT_START
            yield edges[n], self._replace(start=start, end=end, amounts=self.amounts * weights)

    def cut_every(self, span_s: int) -> Iterator[tuple[float, "Record"]]:
        first = int(self.start // span_s) * span_s
        return self.cut(range(first, int(self.end) + span_s + 1, span_s))

    def shares(self, by: By) -> Iterator[tuple[str, Vector]]:
        """Yield the names that it counts under, each with its amounts."""
        if by != By.NODE:
            yield self.holder if by == By.HOLDER else "", self.amounts
            return
        first, *others = node_names(self.nodes)
        each = self.amounts * SPREAD / (1 + len(others))
        yield first, each + self.amounts * AT_START
        yield from ((name, each) for name in others)


@lru_cache(maxsize=4096)
def node_names(hostlist: str) -> list[str]:
    return expand_hostlist(hostlist) or [""]
