"""A pool's network, as far as placing a job on several nodes needs it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Switch(NamedTuple):
    """A switch of a tree, or a block, which has nothing above it."""

    name: str
    level: int
    nodes: frozenset[str]
    """The names of all nodes below it, at any depth."""
    children: tuple[int, ...] = ()


class Switches:
    """A topology's switches, by their index. A node under none runs only jobs of one node."""

    def __init__(self, switches: Sequence[Switch]) -> None:
        self.all = switches
        lower = {child for switch in switches for child in switch.children}
        above: defaultdict[str, list[int]] = defaultdict(list)
        for number, switch in enumerate(switches):
            for node in switch.nodes:
                above[node].append(number)
        self._above = {node: tuple(numbers) for node, numbers in above.items()}
        tops = {path: tuple(n for n in path if n not in lower) for path in self._above.values()}
        self._tops = {node: tops[path] for node, path in self._above.items()}

    def tops_of(self, node: str) -> tuple[int, ...]:
        """Return the switches above the node that have none above them."""
        return self._tops.get(node, ())

    def fullest(self, nodes: Iterable[str]) -> tuple[str, int]:
        """Return the switch that has the most of these nodes below it, and how many."""
        if not (counts := self._count(nodes)):
            return "", 0
        best = min(counts, key=lambda n: (-counts[n], self.all[n].level, n))
        return self.all[best].name, counts[best]

    def lowest_over(self, nodes: Sequence[str], count: int) -> int | None:
        """Return the lowest switch with `count` of these nodes; among equals, the tightest fit."""
        counts = self._count(nodes)
        enough = [number for number in counts if counts[number] >= count]
        return min(enough, key=lambda n: (self.all[n].level, counts[n], n), default=None)

    def choose(self, nodes: Sequence[str], count: int) -> list[str] | None:
        """Pick `count` of the nodes, which come best first, under as few switches as will do."""
        if (number := self.lowest_over(nodes, count)) is None:
            return None
        chosen: list[str] = []
        left = [node for node in nodes if node in self.all[number].nodes]
        while (missing := count - len(chosen)) and (children := self.all[number].children):
            counts = self._count(left)
            if enough := [child for child in children if counts[child] >= missing]:
                number = min(enough, key=counts.__getitem__)
                left = [node for node in left if node in self.all[number].nodes]
            else:
                whole = self.all[max(children, key=counts.__getitem__)].nodes
                chosen += [node for node in left if node in whole]
                left = [node for node in left if node not in whole]
        return chosen + left[:missing]

    def _count(self, nodes: Iterable[str]) -> Counter[int]:
        counts: Counter[int] = Counter()
        for path, count in Counter(map(self._above.get, nodes)).items():
            for number in path or ():
                counts[number] += count
        return counts
