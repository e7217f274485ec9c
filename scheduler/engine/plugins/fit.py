from collections import defaultdict
from collections.abc import Callable, Sequence

from core.words import counted, listed
from scheduler.engine.node_rules import NodeRules
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Node, NodeChoice, Request, Snapshot, Standing, node_kind
from scheduler.engine.switches import Switches
from scheduler.engine.words import RESOURCES, amount, figure

NodeGroups = list[list[Node]]
"""Nodes, in groups that differ only in name, so that each group is tested once."""


class FitScheduler:
    """Sets a job aside if it would not fit even once every running job has ended."""

    name = "FitScheduler"

    def __init__(self) -> None:
        self._nodes: Sequence[Node] | None = None
        self._switches: Switches | None = None

    def refresh(self, snapshot: Snapshot) -> None:
        if snapshot.nodes is self._nodes and snapshot.switches is self._switches:
            return
        self._nodes, self._switches = snapshot.nodes, snapshot.switches
        self._verdicts: dict[Request, Reason | None] = {}
        groups: defaultdict[object, list[Node]] = defaultdict(list)
        for node in snapshot.nodes:
            groups[node_kind(node)].append(node)
        self._groups = list(groups.values())

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        try:
            return self._verdicts[job.request]
        except KeyError:
            return self._verdicts.setdefault(job.request, self._judge(job.request))

    def _judge(self, request: Request) -> Reason | None:
        size = request._replace(standing=Standing.SUPERUSER, choice=None)
        large, _ = _split(self._groups, lambda node: node.whole.suits(size))
        if (found := _count(large, request)) < request.nodes:
            message = f"can never fit: {_too_large(request, self._groups, found)}"
            return self._refuse("never_fits", message, request, found)
        if choice := request.choice:
            candidates = [node for group in large for node in group]
            large = [[node] for node in candidates if choice.allows(node)]
            if (found := _count(large, request)) < request.nodes:
                message = f"can never fit: {_not_allowed(choice, candidates, request.nodes)}"
                return self._refuse("never_fits", message, request, found)
        if (found := self._connected(large, request)) < request.nodes:
            message = (
                f"can never fit: it needs {request.nodes:,} nodes that are connected, and no "
                f"switch or block of the pool's topology has more than {found:,} that would do"
            )
            return self._refuse("never_fits", message, request, found)

        suitable, forbidden = _split(large, lambda node: node.accepts(request))
        if forbidden and (found := self._connected(suitable, request)) < request.nodes:
            return self._refuse("account", _no_account(request, forbidden), request, found)

        _, impaired = _split(suitable, lambda n: _slots_now(n, request) == _slots(n.whole, request))
        available, _ = _split(suitable, lambda node: _slots_now(node, request) > 0)
        if impaired and (found := self._connected(available, request, now=True)) < request.nodes:
            states = [f"{node.name} {_state(node)}" for group in impaired for node in group]
            message = f"too few nodes that could run it are available: {listed(states)}"
            return self._refuse("unavailable", message, request, found)
        return None

    def _connected(self, groups: NodeGroups, request: Request, *, now: bool = False) -> int:
        """Return the most parts of one job that these nodes could take together."""
        if self._switches is None or request.nodes == 1 or request.packs:
            return _count(groups, request, now=now)
        return self._switches.fullest(node.name for group in groups for node in group)[1]

    def _refuse(self, code: str, message: str, request: Request, found: int) -> Reason:
        figures = {"nodes_needed": request.nodes, "nodes_found": found}
        return Reason(self.name, code, message, figures=figures)


def _count(groups: NodeGroups, request: Request, *, now: bool = False) -> int:
    """Count the parts of the request that nodes which are large enough for one could take."""
    if not request.packs:
        return sum(map(len, groups))
    return sum(len(each) * _slots(each[0] if now else each[0].whole, request) for each in groups)


def _slots(node: Node, request: Request) -> int:
    """Count the parts of the request that an idle node is large enough for."""
    has = node.cpus, node.memory_mb, node.gpus - len(node.foreign_gpus)
    needs = (getattr(request, name) for name in RESOURCES)
    times = (free // each for free, each in zip(has, needs, strict=True) if each)
    return min(request.nodes if request.packs else 1, *times)


def _slots_now(node: Node, request: Request) -> int:
    return _slots(node, request) if node.available else 0


def _split(groups: NodeGroups, test: Callable[[Node], bool]) -> tuple[NodeGroups, NodeGroups]:
    passed: NodeGroups = []
    failed: NodeGroups = []
    for group in groups:
        (passed if test(group[0]) else failed).append(group)
    return passed, failed


def _state(node: Node) -> str:
    if not node.live or node.drained:
        return "is drained" if node.live else "is down"
    if node.clearing:
        return "is stopping a superseded try"
    if node.lent:
        held = [amount(*pair) for pair in zip(RESOURCES, node.lent, strict=True) if pair[1]]
        return f"has {listed(held)} held by others' pods"
    return f"has {counted(len(node.foreign_gpus), 'GPU')} in use outside Shunter's jobs"


def _too_large(request: Request, groups: NodeGroups, large: int) -> str:
    if not (nodes := [group[0].whole for group in groups]):
        return "the pool has no nodes"
    for label in request.labels:
        if not any(label in node.labels for node in nodes):
            return f"no node has the label {label}"
    for resource in RESOURCES:
        needs, most = getattr(request, resource), max(getattr(n, resource) for n in nodes)
        if needs > most:
            has = f"the largest has {figure(resource, most)}" if most else "none has any"
            return f"it needs {amount(resource, needs)} on one node, and {has}"
    each = [amount(r, getattr(request, r)) for r in RESOURCES if getattr(request, r)]
    each += [f"the label {label}" for label in request.labels]
    if request.packs:
        pods = f"{request.nodes:,} pods with {listed(each, max_items=6)}"
        return f"it has {pods}, and the pool has room for {large:,}"
    nodes_with = f"{counted(request.nodes, 'node')} with {listed(each, max_items=6)}"
    return f"it needs {nodes_with}, and the pool has {large:,}"


def _not_allowed(choice: NodeChoice, large: Sequence[Node], needed: int) -> str:
    """Say which part of the choice rules out too many of the nodes that are large enough."""
    if choice.rules is not None and (why := _ruled_out(choice.rules, large)):
        return why
    allowed = [node for node in large if choice._replace(needs_steps=False).allows(node)]
    if choice.needs_steps and len(allowed) >= needed:
        outdated = listed([node.name for node in allowed if node.outdated])
        return f"it runs once on several nodes, for which {outdated} must get a newer worker"
    named = list(filter(NodeChoice(choice.among, choice.excluded).allows, large))
    if choice.exact_cpus and len(named) >= needed:
        whole = f"{counted(needed, 'whole node')} of {amount('cpus', choice.exact_cpus or 0)}"
        return f"it needs {whole}, and the pool has {len(allowed):,}"
    return (
        f"it needs {counted(needed, 'node')}, and its node lists leave {len(named):,} that would do"
    )


def _ruled_out(rules: NodeRules, large: Sequence[Node]) -> str:
    selected = [node for node in large if rules.selects(node.name, node.labels)]
    clauses = []
    if unselected := len(large) - len(selected):
        clauses.append(f"its node selector or affinity rules out {unselected:,}")
    if taints := [found for node in selected if (found := rules.untolerated(node.taints))]:
        named = listed(sorted({str(taint) for found in taints for taint in found}))
        clauses.append(f"it does not tolerate {named} on {len(taints):,}")
    of_large = f"of the {counted(len(large), 'node')} large enough for it"
    return f"{of_large}, {listed(clauses)}" if clauses else ""


def _no_account(request: Request, forbidden: NodeGroups) -> str:
    maps = any(Standing.MAPPED in group[0].admits for group in forbidden)
    if request.standing is Standing.UNMAPPED and maps:
        return (
            "it would run as the worker's own account, root, because its submitter has no Unix "
            "account; an admin must map one to them"
        )
    return (
        "it would run as the worker's own account and could read the worker's files; an admin "
        "must mark the pool as trusted, or run the worker as root and map accounts"
    )
