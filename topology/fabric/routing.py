"""Routing a message from the controller, through every relay, to its targets."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from topology.fabric import orders
from topology.fabric.forest import Forest
from topology.fabric.model import Document, Kind
from topology.fabric.split import LeafSet, Rules, Splitter, width_depth, width_ranges

# Real networks need a few steps for each link and level. Thousands of levels with a leaf on each
# would need minutes, so a tree that is deeper than any real one is given up on sooner.
BASE_STEPS, STEPS_PER_LINK, MAX_REALISTIC_DEPTH = 100_000, 50, 32

TargetGroups = dict[LeafSet, list[str]]
"""Targets by their leaves. Each list is in reverse table order, so `pop` gives the next relay."""


class CannotRoute(ValueError):
    pass


class Sublist(NamedTuple):
    switch: str | None
    nodes: Sequence[str]
    """The first node is the relay."""


class Split(NamedTuple):
    sublists: Sequence[Sublist]
    """The fallback's one-node sublists come last."""
    fallback: Sequence[str]
    depth: int


class Message(NamedTuple):
    node: str
    sender: str | None
    hop: int
    switch: str | None = None
    is_fallback: bool = False


@dataclass(frozen=True)
class Route:
    targets: Sequence[str]
    first_hop: Split
    messages: Sequence[Message]
    """The message to a relay comes before those that it sends."""
    crashing: Sequence[str]

    @property
    def hops(self) -> int:
        return max(message.hop for message in self.messages)

    @property
    def reaches_each_once(self) -> bool:
        reached = [message.node for message in self.messages]
        return len(reached) == len(self.targets) and set(reached) == set(self.targets)

    @property
    def passed(self) -> bool:
        falls_back = any(message.is_fallback for message in self.messages)
        return self.reaches_each_once and not self.crashing and not falls_back


class Network:
    """The topology in effect, ready to route any number of messages."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.is_tree = document.in_effect.kind is Kind.TREE
        self.known = None if document.cluster is None else set(document.cluster)
        self.forest = Forest(document.in_effect.groups, self.known)

    def split(self, targets: Iterable[str], rules: Rules) -> Split:
        """Return how the controller splits the targets for the first hop."""
        nodes = self.targets(targets)
        return self._first_hop(nodes, self._splitter(rules))

    def route(self, targets: Iterable[str], rules: Rules) -> Route:
        nodes, splitter = self.targets(targets), self._splitter(rules)
        first_hop = self._first_hop(nodes, splitter)
        relays = _RelayPlanner(splitter, nodes, self.document.cluster)
        relays.start(first_hop)
        return Route(nodes, first_hop, relays.messages, relays.crashing)

    def _splitter(self, rules: Rules) -> Splitter:
        return Splitter(self.forest, replace(rules, route_tree=rules.route_tree and self.is_tree))

    def targets(self, targets: Iterable[str]) -> list[str]:
        """Return the distinct targets in list order, or raise if the cluster lacks any."""
        nodes = sorted(dict.fromkeys(targets), key=orders.list_key)
        if not nodes:
            raise CannotRoute("There is no node to send to. Give the cluster's nodes, or targets.")
        if self.known is not None and (unknown := [n for n in nodes if n not in self.known]):
            raise CannotRoute(f"The cluster has no {orders.short_hostlist(unknown)}.")
        return nodes

    def _first_hop(self, nodes: list[str], splitter: Splitter) -> Split:
        groups, width = _group_by_leaf_set(nodes, self.forest), splitter.rules.tree_width
        if len(nodes) == 1 or (plan := splitter.plan(groups)) is None:
            parts = [nodes[cut.start : cut.stop] for cut in width_ranges(len(nodes), width)]
            return Split(
                [Sublist(None, part) for part in parts], [], width_depth(len(nodes), width)
            )

        def in_order(leaf_sets: list[LeafSet]) -> list[str]:
            return sorted(
                (node for leaf_set in leaf_sets for node in groups[leaf_set]),
                key=orders.natural_key,
            )

        on_leaf: Counter[int] = Counter()
        for leaf_set, members in groups.items():
            on_leaf.update(dict.fromkeys(leaf_set, len(members)))
        fallback = in_order(plan.fallback)
        sublists = [Sublist(self.forest.switches[s].name, in_order(h)) for s, h in plan.sublists]
        sublists += [Sublist(None, [node]) for node in fallback]
        return Split(sublists, fallback, splitter.depth(plan, max(on_leaf.values(), default=0)))


class _RelayPlanner:
    """Plans every hop after the first. It does not recurse, since chains can be very long."""

    def __init__(self, splitter: Splitter, nodes: list[str], cluster: Sequence[str] | None) -> None:
        self.splitter, self.forest, self.rules = splitter, splitter.forest, splitter.rules
        self.list_rank = {node: rank for rank, node in enumerate(nodes)}
        # Without slurm.conf, its order is taken to be the order of lists.
        self.table_rank = {n: rank for rank, n in enumerate(cluster)} if cluster else self.list_rank
        links = sum(map(len, self.forest.nodes)) + sum(map(len, self.forest.children))
        is_deep = max(self.forest.levels.values(), default=0) > MAX_REALISTIC_DEPTH
        self.max_steps = BASE_STEPS + STEPS_PER_LINK * links // (5 if is_deep else 1)
        self.messages: list[Message] = []
        self.crashing: list[str] = []
        self.pending: list[tuple[Message, TargetGroups]] = []

    def start(self, first_hop: Split) -> None:
        fallback = set(first_hop.fallback)
        for switch, (relay, *rest) in first_hop.sublists:
            self.messages.append(Message(relay, None, 1, switch, relay in fallback))
            if rest:
                self.crashing += [relay] * (first_hop.depth == 0)
                rest.sort(key=self.table_rank.__getitem__, reverse=True)
                self.pending.append((self.messages[-1], _group_by_leaf_set(rest, self.forest)))
        while self.pending:
            self.relay(*self.pending.pop())
            if self.splitter.steps > self.max_steps:
                raise CannotRoute(
                    "The switches nest too deeply, or overlap too much, to follow every relay "
                    "within the limit. Check fewer targets."
                )

    def relay(self, sender: Message, groups: TargetGroups) -> None:
        is_single_node = len(groups) == 1 and len(next(iter(groups.values()))) == 1
        if is_single_node or (plan := self.splitter.plan(groups)) is None:
            nodes = (node for members in groups.values() for node in members)
            self.by_width(sender, sorted(nodes, key=self.list_rank.__getitem__))
            return
        crashes = self.splitter.depth(plan, 1) == 0
        for switch, leaf_sets in plan.sublists:
            part, name = (
                {leaf_set: groups[leaf_set] for leaf_set in leaf_sets},
                self.forest.switches[switch].name,
            )
            self.send_sublist(
                sender, part, name, crashes=crashes, is_chain=len(part) == len(groups)
            )
        fallback = (node for leaf_set in plan.fallback for node in groups[leaf_set])
        self.messages += [
            Message(node, sender.node, sender.hop + 1, is_fallback=True)
            for node in sorted(fallback, key=self.table_rank.__getitem__)
        ]

    def send_sublist(
        self, sender: Message, part: TargetGroups, switch: str, *, crashes: bool, is_chain: bool
    ) -> None:
        """Send to a sublist's relay, and follow any chain without planning each hop again.

        A sublist of all the sender's targets splits the same way until a group is used up.
        """
        chains_to_the_end = is_chain and len(part) > 1 and self.splitter.never_splits(part)
        heads = [(self.table_rank[members[-1]], leaf_set) for leaf_set, members in part.items()]
        heapq.heapify(heads)
        while heads:
            members = part[leaf_set := heapq.heappop(heads)[1]]
            sender = Message(members.pop(), sender.node, sender.hop + 1, switch)
            self.messages.append(sender)
            if members:
                heapq.heappush(heads, (self.table_rank[members[-1]], leaf_set))
            else:
                del part[leaf_set]
            self.crashing += [sender.node] * (crashes and bool(part))
            if not (chains_to_the_end or (is_chain and members)):
                break
        self.pending += [(sender, part)] if part else []

    def by_width(self, sender: Message, nodes: list[str]) -> None:
        """Split the nodes by width. Once a sender does that, so does every relay after it."""
        pending = [(sender, 0, len(nodes))]
        while pending:
            sender, start, stop = pending.pop()
            for cut in width_ranges(stop - start, self.rules.tree_width):
                self.messages.append(Message(nodes[start + cut.start], sender.node, sender.hop + 1))
                if len(cut) > 1:
                    pending.append((self.messages[-1], start + cut.start + 1, start + cut.stop))


def _group_by_leaf_set(nodes: Iterable[str], forest: Forest) -> TargetGroups:
    groups: TargetGroups = defaultdict(list)
    for node in nodes:
        groups[forest.leaves_of.get(node, ())].append(node)
    return groups
