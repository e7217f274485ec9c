"""Findings about what a file means, whichever format it came in."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import methodcaller
from string import digits

from topology.fabric.findings import Findings, quoted
from topology.fabric.forest import Forest
from topology.fabric.model import Group, Kind, Topology
from topology.fabric.orders import short_hostlist
from topology.fabric.split import Rules, Splitter

MAX_SWITCH_NAME_LENGTH = 64
MIN_CHAIN_NODES = 3
_UNUSUAL_CHARACTER = re.compile(r"[^A-Za-z0-9_.:\n-]")


def check(
    topologies: Sequence[Topology], cluster: Sequence[str] | None, findings: Findings
) -> list[Topology]:
    """Add the findings, and return the topologies without groups that repeat an earlier one."""
    _check_names_and_defaults(topologies, findings)
    checked = [replace(each, groups=_unique_groups(each, findings)) for each in topologies]
    known = None if cluster is None else set(cluster)
    all_nodes = known or {node for each in checked for node in each.nodes()}
    for topology in (each for each in checked if each.kind is not Kind.FLAT):
        forest = Forest(topology.groups, known)
        _check_links(forest, findings)
        for group in topology.groups:
            _check_nodes(group, known, findings)
        _check_shared_nodes(forest, topology.kind, findings)
        _check_shape(topology, findings)
        # With part of the file unread, nodes would seem to be missing that are not.
        if not findings.refused:
            _check_coverage(topology, forest, all_nodes, findings)
    return checked


def _check_names_and_defaults(topologies: Sequence[Topology], findings: Findings) -> None:
    names: set[str] = set()
    for topology in topologies:
        if topology.name in names:
            message = f"An earlier topology is also called {quoted(topology.name)}. Rename one."
            findings.note("duplicate-topology", topology.line, message)
        names.add(topology.name)
    defaults = [topology for topology in topologies if topology.is_default]
    for later in defaults[1:]:
        message = f"Slurm uses the first default, {quoted(defaults[0].name)}. Mark only one."
        findings.note("several-defaults", later.line, message)
    if len(topologies) > 1 and not defaults:
        message = "None is the default, so Slurm routes by this one. Mark one with cluster_default."
        findings.note("no-default", topologies[0].line, message)


def _unique_groups(topology: Topology, findings: Findings) -> list[Group]:
    part, groups = topology.kind.part, dict[str, Group]()
    if not topology.groups and topology.kind is not Kind.FLAT and not findings.refused:
        findings.refuse("no-switches", topology.line, f"It declares no {part}. Add one.")
    for group in topology.groups:
        if not group.name:
            findings.refuse("missing-name", group.line, f"This {part} has no name. Give it one.")
        elif (first := groups.setdefault(group.name, group)) is not group:
            report = findings.error if first == group else findings.refuse
            message = f"{quoted(group.name)} is already declared on line {first.line}."
            report(f"duplicate-{part}", group.line, f"{message} Rename or remove one.")
        elif topology.kind is Kind.TREE and len(group.name.encode()) > MAX_SWITCH_NAME_LENGTH:
            message = (
                f"Slurm allows a switch's name {MAX_SWITCH_NAME_LENGTH} characters. Shorten it."
            )
            findings.error("name-too-long", group.line, message)
    return list(groups.values())


def _check_links(forest: Forest, findings: Findings) -> None:
    ranged = any("[" in name for name in forest.number)
    for switch in forest.switches:
        if unknown := [child for child in switch.children if child not in forest.number]:
            fix = (
                "A switch's own name is never a range, so declare each" if ranged else "Declare it"
            )
            which = quoted(short_hostlist(unknown))
            message = f"{quoted(switch.name)} lists {which}, which is not declared."
            findings.refuse(
                "unknown-child", switch.line, f"{message} {fix}, or drop it from the list."
            )
    for cycle in forest.cycles():
        names = [forest.switches[number].name for number in cycle]
        path = " → ".join([*names[:6], *["…"] * (len(names) > 6), names[0]])
        message = f"These switches form a cycle: {quoted(path, 500)}. List links downward only."
        findings.refuse("cycle", forest.switches[cycle[0]].line, message)


def _check_nodes(group: Group, cluster: set[str] | None, findings: Findings) -> None:
    if cluster is not None and (unknown := [node for node in group.nodes if node not in cluster]):
        message = f"The cluster has no {quoted(short_hostlist(unknown))}, so Slurm drops that here."
        findings.warning("unknown-node", group.line, f"{message} Correct the name, or slurm.conf.")
    if not (group.nodes or group.children or findings.refused):
        findings.note(
            "empty", group.line, f"{quoted(group.name)} holds nothing. Fill or remove it."
        )
    if odd := _UNUSUAL_CHARACTER.search("\n".join(group.nodes)):
        message = f"{quoted(odd[0])} becomes part of a node's name. Remove it, unless it is meant."
        findings.note("odd-name", group.line, message)

    runs = [
        (prefix, list(run)) for prefix, run in groupby(group.nodes, methodcaller("rstrip", digits))
    ]
    for (longer, _), (shorter, nodes) in pairwise(runs):
        if cluster and cluster.issuperset(nodes) and len(nodes) > len(group.nodes) / 2:
            continue  # Most of the group, and all known: `bigmem-node1,node[1-16]`.
        lost = longer.removesuffix(shorter)
        if longer.endswith(shorter) and lost and not (shorter and lost[-1].isalpha()):
            meant = short_hostlist(lost + node for node in nodes)
            message = f"{quoted(short_hostlist(nodes))} looks as if it lost its prefix."
            findings.note("lost-prefix", group.line, f"{message} Did you mean {quoted(meant)}?")


def _check_shared_nodes(forest: Forest, kind: Kind, findings: Findings) -> None:
    shared: defaultdict[tuple[int, ...], list[str]] = defaultdict(list)
    for node, leaves in forest.leaves_of.items():
        if len(leaves) > 1:
            shared[leaves].append(node)
    for leaves, nodes in shared.items():
        line, which = forest.switches[leaves[1]].line, quoted(short_hostlist(nodes))
        where = quoted(short_hostlist(forest.switches[leaf].name for leaf in leaves))
        message = f"{which} stands under each of {where}. Keep it under one."
        findings.warning("multi-homed-node", line, message)
        if kind is Kind.TREE and len(nodes) >= MIN_CHAIN_NODES:
            message = f"With RouteTree, the {len(nodes):,} dual-rail nodes {which} relay in a chain"
            findings.note(
                "dual-rail-chain", line, f"{message}, one to a hop. Describe one rail only."
            )


def _check_shape(topology: Topology, findings: Findings) -> None:
    for smaller, larger in pairwise(topology.block_sizes):
        if not smaller or larger % smaller or (larger // smaller).bit_count() != 1:
            message = f"The block size {larger} is not {smaller} times a power of two. Change it."
            findings.warning("block-sizes", topology.line, message)
    for torus in topology.groups:
        dims = torus.geometry.get("dims")
        if isinstance(dims, dict) and all(isinstance(size, int) for size in dims.values()):
            places = math.prod(dims.get(axis, 1) for axis in "xyz")
            if len(torus.nodes) > places:
                message = f"It has {len(torus.nodes):,} nodes for {places:,} places. Check dims."
                findings.note("torus-size", torus.line, message)


def _check_coverage(
    topology: Topology, forest: Forest, nodes: set[str], findings: Findings
) -> None:
    if not nodes:
        message = "It holds no node at all. Add some, or look for a misspelt key."
        findings.warning("no-nodes", topology.line, message)
    if unattached := nodes - forest.leaves_of.keys():
        part = topology.kind.part
        report = findings.warning if topology.kind in (Kind.TREE, Kind.BLOCK) else findings.note
        message = f"No {part} holds {quoted(short_hostlist(unattached))}. Add them to one."
        report(f"node-under-no-{part}", topology.line, message)
    if topology.kind is not Kind.TREE or forest.has_common_ancestor(nodes):
        return

    tops = [forest.switches[root] for root in forest.roots]
    fix = f"Add a switch above {quoted(short_hostlist(top.name for top in tops))}."
    fix = fix if len(tops) > 1 else "Put every node under a leaf."
    message = (
        "No one switch is above every node. No job spans the parts, and with RouteTree some "
        f"messages may go node by node, above all before Slurm 26.05.2. {fix}"
    )
    findings.warning("no-common-root", tops[min(1, len(tops) - 1)].line, message)
    plan = Splitter(forest, Rules()).plan({forest.leaves_of.get(node, ()) for node in nodes})
    if plan and not plan.merged_at and any(len(each) > 1 for each in forest.nodes):
        message = (
            "From Slurm 26.05.2, TreeWidth=1 with RouteTree crashes the relays of these leaves."
        )
        findings.note("width-crash", tops[0].line, f"{message} Keep TreeWidth above 1.")
