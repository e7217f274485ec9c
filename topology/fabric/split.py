"""How one sender divides its targets by the switches. docs/topology.md states the rules."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from topology.fabric.forest import Forest

FIX = (26, 5, 2)
FIXED_VERSION, LEGACY_VERSION = "26.05.2", "26.05.1"
MAX_TREE_WIDTH = 65_533

LeafSet = tuple[int, ...]
"""The leaves that a node is under. Nodes with the same leaves always travel together."""


def has_fix(version: str) -> bool:
    match = re.fullmatch(r"([0-9]{2})\.([0-9]{1,2})(?:\.([0-9]{1,3})(?:-[\w.]+)?)?", version)
    if not match or (match[3] is None and (int(match[1]), int(match[2])) == FIX[:2]):
        raise ValueError(f"Give Slurm's whole version, such as {FIXED_VERSION}.")
    return tuple(int(part or 0) for part in match.groups()) >= FIX


@dataclass(frozen=True, slots=True)
class Rules:
    tree_width: int = 16
    route_tree: bool = True
    fixed: bool = True


class Plan(NamedTuple):
    sublists: list[tuple[int, list[LeafSet]]]
    """For each sublist, its switch and the leaf sets that it takes."""
    fallback: list[LeafSet]
    merged_at: int
    """The highest level at which switches were merged, or 0."""


class Splitter:
    def __init__(self, forest: Forest, rules: Rules) -> None:
        self.forest = forest
        self.rules = rules
        self.steps = 0
        """A count of the work done so far, so that callers can limit it."""

    def plan(self, leaf_sets: Collection[LeafSet]) -> Plan | None:
        """Split the targets by switch. Return None where Slurm splits by width instead."""
        if not self.rules.route_tree or (len(leaf_sets) == 1 and len(next(iter(leaf_sets))) == 1):
            return None
        at_leaf: defaultdict[int, list[LeafSet]] = defaultdict(list)
        for leaf_set in leaf_sets:
            self.steps += len(leaf_set)
            for leaf in leaf_set:
                at_leaf[leaf].append(leaf_set)
        selected, below, merged_at = self._merge(at_leaf)

        untaken, visited, sublists = set(leaf_sets), set(), []
        for switch in sorted(selected):
            if switch in below:
                holding = set(below[switch])
                parts = [child for child in self.forest.children[switch] if child in holding]
            else:
                parts = [switch] if self.rules.fixed else []
            for part in parts:
                taken, pending = [], [part]
                while pending:
                    if (lower := pending.pop()) not in visited:
                        visited.add(lower)
                        pending += below.get(lower, ())
                        taken += [
                            leaf_set for leaf_set in at_leaf.get(lower, ()) if leaf_set in untaken
                        ]
                        untaken.difference_update(at_leaf.get(lower, ()))
                sublists += [(part, taken)] if taken else []
        return Plan(sublists, list(untaken), merged_at)

    def never_splits(self, leaf_sets: Collection[LeafSet]) -> bool:
        """Given that these leaf sets form one sublist, return whether each subset would too."""
        if any(len(leaf_set) < 2 for leaf_set in leaf_sets):
            return False
        forest, leaves = self.forest, {leaf for leaf_set in leaf_sets for leaf in leaf_set}
        selected, _, merged_at = self._merge(leaves)
        top, above = min(selected), forest.above(leaves)
        self.steps += len(above)
        if not forest.children[top]:
            # A leaf that nothing merges, and that stands first in the file, always takes them all.
            is_first = not forest.parents[top] and top == min(above)
            return is_first and self.rules.fixed and self.rules.tree_width > 1
        # They always merge at the top if all that comes before it is below it, and none of that
        # has the whole of any leaf set.
        earlier = {switch for switch in above if (forest.levels[switch], switch) < (merged_at, top)}
        if len(selected) > 1 or not earlier <= forest.below([top]):
            return False
        for leaf_set in leaf_sets:
            each_above = [forest.above([leaf]) for leaf in leaf_set]
            self.steps += sum(map(len, each_above))
            if earlier.intersection(*each_above):
                return False
        return True

    def depth(self, plan: Plan, max_per_leaf: int) -> int:
        width = self.rules.tree_width
        if width == 1 or not max_per_leaf:
            return plan.merged_at
        # In floating point, as Slurm does it: exact arithmetic gives another number at the edges.
        return plan.merged_at + math.ceil(
            math.log2(max_per_leaf * (width - 1) + 1) / math.log2(width)
        )

    def _merge(self, leaves: Collection[int]) -> tuple[set[int], dict[int, list[int]], int]:
        """Merge the leaves upward, as Slurm does.

        Return the selected switches, each upper switch's children that hold targets, and the
        highest level of a merge.
        """
        selected, merged_at = set(leaves), 0
        below: dict[int, list[int]] = {}
        # After its visit, a switch has at most one selected switch at or below it.
        only = {leaf: leaf for leaf in leaves}
        pending = [(0, leaf) for leaf in sorted(leaves)]
        while pending and len(selected) > 1:
            level, switch = heapq.heappop(pending)
            found = {only.get(child, -1) for child in below.get(switch, ())} & selected
            if len(found) > 1:
                selected -= found
                selected.add(switch)
                only[switch], merged_at = switch, level
            elif found:
                only[switch] = found.pop()
            for parent in self.forest.parents[switch]:
                if parent not in below:
                    heapq.heappush(pending, (self.forest.levels[parent], parent))
                below.setdefault(parent, []).append(switch)
            self.steps += 1 + len(self.forest.parents[switch])
        return selected, below, merged_at


@lru_cache(maxsize=64)
def width_ranges(count: int, width: int) -> tuple[range, ...]:
    size, longer = divmod(count, min(count, width))
    starts = [n * size + min(n, longer) for n in range(min(count, width) + 1)]
    return tuple(map(range, starts, starts[1:]))


def width_depth(count: int, width: int) -> int:
    depth, reached = 0, 0
    while reached < count:
        depth += 1
        reached += width**depth
    return depth
