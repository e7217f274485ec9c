"""The chart of the switches, from the top down. One with several parents appears under each."""

from collections.abc import Sequence

from core import charts
from core.words import counted
from topology.charts.tree import Vertex, VertexStyle
from topology.fabric.model import Kind
from topology.fabric.orders import list_key, short_hostlist
from topology.fabric.routing import Network

CLUSTER = VertexStyle("", charts.MUTED, "circle-open")
UPPER = VertexStyle("Upper switch", charts.colour("running"), "square")
LEAF = VertexStyle("Leaf switch", charts.colour("succeeded"))
DISCONNECTED = VertexStyle("No switch above it", charts.colour("queued"), "diamond", "dot", 1.6)
GROUP = VertexStyle("", charts.colour("succeeded"))
NODE = VertexStyle("Node", charts.MUTED)

Key = int | str
"""A switch's number, or a node's name."""


class SwitchChart:
    """The switches, and the nodes of the leaf at which the drawing is opened."""

    def __init__(self, network: Network, revision: int, opened: int | None = None) -> None:
        self.forest, self.revision = network.forest, revision
        self.topology = network.document.in_effect
        self.is_tree = self.topology.kind is Kind.TREE
        # Spines above the same leaves would each sort and fold the same nodes.
        self._described: dict[frozenset[int], tuple[str, str]] = {}
        # A lone root is the top itself.
        self.root = self.forest.roots[0] if self.is_tree and len(self.forest.roots) == 1 else None
        self.opened = self.root if opened is None else opened

    def children(self, key: Key | None) -> Sequence[Key]:
        if (key := self.root if key is None else key) is None:
            return self.forest.roots
        if isinstance(key, str):
            return ()
        nodes = self.forest.nodes[key] if key == self.opened else ()
        return self.forest.children[key] or sorted(nodes, key=list_key)

    def style(self, key: Key) -> VertexStyle:
        if isinstance(key, str):
            return NODE
        if not self.is_tree:
            return GROUP
        if self.root is None and not self.forest.parents[key]:
            return DISCONNECTED
        return UPPER if self.forest.children[key] else LEAF

    def vertex(self, key: Key | None) -> Vertex:
        if isinstance(key, str):
            return Vertex(key, key, NODE)
        if (key := self.root if key is None else key) is None:
            label = "No common root" if self.is_tree else self.topology.name
            return Vertex(label, f"{len(self.forest.roots):,} at the top", CLUSTER)
        switch, (count, nodes) = self.forest.switches[key], self._nodes([key])
        hover = f"{switch.name}, on line {switch.line}\nNodes: {nodes}"
        if len(parents := self.forest.parents[key]) > 1:
            hover += (
                f"\nUnder each of {short_hostlist(self.forest.switches[p].name for p in parents)}"
            )
        label = switch.name if len(switch.name) <= 22 else f"{switch.name[:10]}…{switch.name[-10:]}"
        return Vertex(
            f"{label} · {count}", hover, self.style(key), opens=bool(self.forest.nodes[key])
        )

    def group_vertex(self, keys: Sequence[Key]) -> Vertex:
        if not (numbers := [key for key in keys if isinstance(key, int)]):
            names = list(map(str, keys))
            return Vertex(short_hostlist(names, 40), short_hostlist(names, 300), NODE)
        names = [self.forest.switches[number].name for number in numbers]
        count, nodes = self._nodes(numbers)
        hover = f"{short_hostlist(names, 300)}\nNodes: {nodes}"
        return Vertex(f"{short_hostlist(names, 26)} · {count}", hover, self.style(keys[0]))

    def path_to(self, key: Key) -> Sequence[Key]:
        path = [int(key)]
        while parents := self.forest.parents[path[-1]]:
            path.append(parents[0])
        return [switch for switch in reversed(path) if switch != self.root]

    def query(self, key: Key | None) -> dict[str, str]:
        at = {"at": self.forest.switches[key].name} if isinstance(key, int) else {}
        return {"revision": str(self.revision), **at}

    def _nodes(self, keys: Sequence[int]) -> tuple[str, str]:
        """Describe the nodes below these switches, as a count and as a hostlist."""
        leaves = frozenset(leaf for leaf in self.forest.below(keys) if self.forest.nodes[leaf])
        if leaves not in self._described:
            nodes = self.forest.nodes_below(leaves)
            count = counted(len(nodes), "node")
            self._described[leaves] = count, short_hostlist(nodes, 300) or "none"
        return self._described[leaves]
