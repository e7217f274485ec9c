"""A job's nodes, under the lowest switch that is above them all."""

from collections.abc import Sequence
from typing import Any

from core import charts
from core.words import counted
from scheduler.engine.switches import Switches
from scheduler.models import Job
from scheduler.queries.snapshots.networks import switches_of
from topology.charts.tree import Vertex, VertexStyle, draw
from topology.fabric.orders import short_hostlist

Key = int | str
"""A switch's number, or a node's name."""

USED = VertexStyle("Switch above it", charts.INK, "square")
UNUSED = VertexStyle("Other switch", charts.MUTED, "square-open", "dot")
NODE = VertexStyle("Its node", charts.colour("running"))


def on_the_switches(job: Job) -> dict[str, Any] | None:
    nodes = [attempt.node_name for attempt in job.placement]
    if len(nodes) < 2 or (switches := switches_of(job.pool)) is None:
        return None
    if (top := switches.lowest_over(nodes, len(nodes))) is None:
        return None  # The topology has changed since.
    return draw(_Placed(switches, top, nodes), None, slice(0, None), linked=False).figure


class _Placed:
    def __init__(self, switches: Switches, top: int, nodes: Sequence[str]) -> None:
        self.switches, self.top, self.nodes = switches.all, top, nodes

    def children(self, key: Key | None) -> Sequence[Key]:
        key = self.top if key is None else key
        if isinstance(key, str) or not (ours := self._ours([key])):
            return []
        return sorted(self.switches[key].children, key=lambda n: not self._ours([n])) or ours

    def style(self, key: Key) -> VertexStyle:
        return NODE if isinstance(key, str) else USED if self._ours([key]) else UNUSED

    def vertex(self, key: Key | None) -> Vertex:
        if isinstance(key, str):
            return Vertex(key, f"{key}, rank {self.nodes.index(key)}", NODE)
        return self.group_vertex([self.top if key is None else key])

    def group_vertex(self, keys: Sequence[Key]) -> Vertex:
        if not (numbers := [key for key in keys if isinstance(key, int)]):
            return Vertex(
                short_hostlist(map(str, keys), 26), short_hostlist(map(str, keys), 300), NODE
            )
        names, ours = (
            short_hostlist([self.switches[n].name for n in numbers], 20),
            self._ours(numbers),
        )
        total = counted(len(set[str]().union(*(self.switches[n].nodes for n in numbers))), "node")
        label = f"{names} · {len(ours):,} of {total}" if ours else names
        return Vertex(
            label,
            f"{names}\n{short_hostlist(ours, 300) or 'None of its nodes'}",
            self.style(keys[0]),
        )

    def path_to(self, key: Key) -> Sequence[Key]:
        return []

    def query(self, key: Key | None) -> dict[str, str]:
        return {}

    def _ours(self, numbers: Sequence[int]) -> list[str]:
        return [n for n in self.nodes if any(n in self.switches[s].nodes for s in numbers)]
