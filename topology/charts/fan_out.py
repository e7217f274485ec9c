"""The relay tree, from the controller outward."""

from collections.abc import Sequence

from core import charts
from topology.charts.tree import Vertex, VertexStyle
from topology.fabric import files
from topology.fabric.orders import short_hostlist
from topology.fabric.relay_tree import RelayTree

CONTROLLER = VertexStyle("", charts.INK, "square")
RELAY = VertexStyle("Relay", charts.colour("running"), "diamond")
TARGET = VertexStyle("Only receives", charts.MUTED)
FALLBACK = VertexStyle("Fallback: a message per node", charts.colour("failed"), "x", "dot", 2.2)
LEADS_TO_FALLBACK = VertexStyle(
    "Relay with a fallback beyond", charts.colour("queued"), "diamond-x"
)
CRASH = VertexStyle("Relay that would crash", charts.colour("failed"), "triangle-up")


class RelayChart:
    def __init__(self, tree: RelayTree, crashing: str) -> None:
        self.tree = tree
        self.crashing = set(files.read_cluster(crashing, files.NO_LIMIT) or ())

    def children(self, key: str | None) -> Sequence[str]:
        return self.tree.sent_by.get(key, ())

    def style(self, key: str) -> VertexStyle:
        if self.tree.messages[key].is_fallback:
            return FALLBACK
        if key in self.crashing:
            return CRASH
        if key in self.tree.leading_to_fallback:
            return LEADS_TO_FALLBACK
        return RELAY if self.children(key) else TARGET

    def vertex(self, key: str | None) -> Vertex:
        if key is None:
            sent = len(self.children(None))
            return Vertex("Controller", f"slurmctld\nMessages sent: {sent:,}", CONTROLLER)
        message, behind = self.tree.messages[key], self.tree.behind([key])
        label = key + (f" ({message.switch})" if message.switch else "")
        hover = f"{label}, at hop {message.hop}{_describe_behind(behind)}"
        return Vertex(label + (f" +{len(behind):,}" if behind else ""), hover, self.style(key))

    def group_vertex(self, keys: Sequence[str]) -> Vertex:
        behind = self.tree.behind(keys)
        label = f"{len(keys):,} nodes" + (
            f" +{len(behind):,}" if behind else f": {short_hostlist(keys)}"
        )
        styles = set(map(self.style, keys))
        worst = next(
            each for each in (FALLBACK, CRASH, LEADS_TO_FALLBACK, RELAY, TARGET) if each in styles
        )
        return Vertex(label, short_hostlist(keys, 300) + _describe_behind(behind), worst)

    def path_to(self, key: str) -> Sequence[str]:
        return self.tree.path_to(key)

    def query(self, key: str | None) -> dict[str, str]:
        return {"at": key} if key else {}


def _describe_behind(behind: set[str]) -> str:
    return f"\nOn to {len(behind):,} more: {short_hostlist(behind, 300)}" if behind else ""
