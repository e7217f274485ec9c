"""The relay tree, from the controller outward."""

from collections.abc import Sequence

from core import charts
from topology.charts.tree import Look, Twig
from topology.fabric import files
from topology.fabric.orders import brief
from topology.fabric.relay_tree import RelayTree

CONTROLLER = Look("", charts.INK, "square")
RELAY = Look("Relay", charts.colour("running"), "diamond")
TARGET = Look("Only receives", charts.MUTED)
FALLBACK = Look("Fallback: a message per node", charts.colour("failed"), "x", "dot", 2.2)
LEADS_TO_FALLBACK = Look("Relay with a fallback beyond", charts.colour("queued"), "diamond-x")
CRASH = Look("Relay that would crash", charts.colour("failed"), "triangle-up")


class RelayChart:
    def __init__(self, tree: RelayTree, crashing: str) -> None:
        self.tree = tree
        self.crashing = set(files.read_cluster(crashing, files.NO_LIMIT) or ())

    def children(self, key: str | None) -> Sequence[str]:
        return self.tree.sent_by.get(key, ())

    def look(self, key: str) -> Look:
        if self.tree.messages[key].is_fallback:
            return FALLBACK
        if key in self.crashing:
            return CRASH
        if key in self.tree.leading_to_fallback:
            return LEADS_TO_FALLBACK
        return RELAY if self.children(key) else TARGET

    def one(self, key: str | None) -> Twig:
        if key is None:
            sent = len(self.children(None))
            return Twig("Controller", f"slurmctld\nMessages sent: {sent:,}", CONTROLLER)
        message, behind = self.tree.messages[key], self.tree.behind([key])
        label = key + (f" ({message.switch})" if message.switch else "")
        hover = f"{label}, at hop {message.hop}{_describe_behind(behind)}"
        return Twig(label + (f" +{len(behind):,}" if behind else ""), hover, self.look(key))

    def many(self, keys: Sequence[str]) -> Twig:
        behind = self.tree.behind(keys)
        label = f"{len(keys):,} nodes" + (f" +{len(behind):,}" if behind else f": {brief(keys)}")
        looks = set(map(self.look, keys))
        worst = next(
            each for each in (FALLBACK, CRASH, LEADS_TO_FALLBACK, RELAY, TARGET) if each in looks
        )
        return Twig(label, brief(keys, 300) + _describe_behind(behind), worst)

    def path_to(self, key: str) -> Sequence[str]:
        return self.tree.path_to(key)

    def query(self, key: str | None) -> dict[str, str]:
        return {"at": key} if key else {}


def _describe_behind(behind: set[str]) -> str:
    return f"\nOn to {len(behind):,} more: {brief(behind, 300)}" if behind else ""
