"""A tree topology's switches as a graph. A switch is identified by its index in the file."""

from collections.abc import Container, Iterable, Sequence
from functools import cached_property

from topology.fabric.model import Group


class Forest:
    """The switch graph. A switch may have several parents, and a node several leaves."""

    def __init__(self, switches: Sequence[Group], cluster: Container[str] | None = None) -> None:
        """Link the switches, ignoring unknown children and nodes that the cluster lacks."""
        self.switches = switches
        self.number = {switch.name: n for n, switch in enumerate(switches)}
        self.children = [[self.number[c] for c in s.children if c in self.number] for s in switches]
        self.parents: list[list[int]] = [[] for _ in switches]
        for parent, children in enumerate(self.children):
            for child in children:
                self.parents[child].append(parent)
        self.nodes = [[n for n in s.nodes if cluster is None or n in cluster] for s in switches]

    @cached_property
    def roots(self) -> list[int]:
        return [switch for switch, parents in enumerate(self.parents) if not parents]

    @cached_property
    def leaves_of(self) -> dict[str, tuple[int, ...]]:
        leaves_by_node: dict[str, tuple[int, ...]] = {}
        shared: dict[str, list[int]] = {}
        for leaf, nodes in enumerate(self.nodes):
            for node in filter(leaves_by_node.__contains__, nodes):
                shared.setdefault(node, list(leaves_by_node[node])).append(leaf)
            leaves_by_node.update(dict.fromkeys(nodes, (leaf,)))
        return leaves_by_node | {node: tuple(leaves) for node, leaves in shared.items()}

    @cached_property
    def levels(self) -> dict[int, int]:
        """Each switch's height above the leaves. A switch in or above a cycle has none."""
        waiting = [len(children) for children in self.children]
        ready = [switch for switch, count in enumerate(waiting) if not count]
        levels = dict.fromkeys(ready, 0)
        for switch in ready:  # Grows as it goes, lowest level first.
            for parent in self.parents[switch]:
                waiting[parent] -= 1
                if not waiting[parent]:
                    levels[parent] = levels[switch] + 1
                    ready.append(parent)
        return levels

    def cycles(self) -> list[list[int]]:
        cycles, seen = [], set(self.levels)
        for switch in range(len(self.switches)):
            path = []
            while switch not in seen:
                seen.add(switch)
                path.append(switch)
                switch = next(child for child in self.children[switch] if child not in self.levels)
            if switch in path:
                cycles.append(path[path.index(switch) :])
        return cycles

    def above(self, switches: Iterable[int]) -> set[int]:
        """Return these switches and their ancestors."""
        return _reach(switches, self.parents)

    def below(self, switches: Iterable[int]) -> set[int]:
        return _reach(switches, self.children)

    def nodes_below(self, switches: Iterable[int], without: int | None = None) -> set[str]:
        reached = _reach(switches, self.children, without)
        return {node for switch in reached for node in self.nodes[switch]}

    def has_common_ancestor(self, nodes: set[str]) -> bool:
        """Return whether any one switch has all of these nodes below it."""
        candidates, missed = set(self.roots), nodes
        while missed and candidates:
            candidates &= self.above(self.leaves_of.get(next(iter(missed)), ()))
            missed = nodes - self.nodes_below([min(candidates)]) if candidates else missed
        return not missed

    def cut_off_by(self, switch: int) -> set[str]:
        """Return the nodes that have no path to a top switch except through this one."""
        return self.nodes_below([switch]) - self.nodes_below(self.roots, without=switch)


def _reach(starts: Iterable[int], links: list[list[int]], without: int | None = None) -> set[int]:
    reached, pending = set(), list(starts)
    while pending:
        if (switch := pending.pop()) not in reached and switch != without:
            reached.add(switch)
            pending += links[switch]
    return reached
