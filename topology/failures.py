"""Which nodes are affected if a relay or a switch fails."""

from typing import NamedTuple

from django.core.exceptions import ValidationError

from topology.fabric.relay_tree import RelayTree
from topology.fabric.routing import Network


class FailureImpact(NamedTuple):
    cut_off: set[str]
    behind: set[str]


def of_relay(name: str, tree: RelayTree) -> FailureImpact:
    if name not in tree.messages:
        raise ValidationError({"relay": f"No target of this check is called {name[:100]!r}."})
    return FailureImpact({name}, tree.behind([name]))


def of_switch(name: str, tree: RelayTree, network: Network) -> FailureImpact:
    if (switch := network.forest.number.get(name)) is None:
        raise ValidationError({"switch": f"No switch is called {name[:100]!r}."})
    cut_off = network.forest.cut_off_by(switch) & tree.messages.keys()
    return FailureImpact(cut_off, tree.behind(cut_off))
