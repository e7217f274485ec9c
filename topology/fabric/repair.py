"""Repairing a file so that no message needs the fallback, and checking the repair by routing."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import count
from typing import TypedDict

from topology.fabric import files, orders
from topology.fabric.formats import conf
from topology.fabric.model import Format, Group, Kind
from topology.fabric.routing import CannotRoute, Network
from topology.fabric.split import Rules


class RepairedFile(TypedDict):
    changes: list[str]
    format: str
    text: str


def repair(
    text: str, network: Network, targets: Sequence[str], rules: Rules
) -> RepairedFile | None:
    """Add a leaf and a root as needed. Return None unless it then passes on old and new Slurm."""
    document, forest = network.document, network.forest
    all_nodes = list(dict.fromkeys([*document.nodes(), *targets]))
    tops = [forest.switches[root].name for root in forest.roots]
    added, changes = [], []
    if unattached := [node for node in all_nodes if node not in forest.leaves_of]:
        added.append(
            Group(
                _unused_name("unswitched", forest.number),
                tuple(sorted(unattached, key=orders.list_key)),
            )
        )
        tops.append(added[-1].name)
        changes.append(
            f"It adds a leaf, “{added[-1].name}”, for {orders.short_hostlist(unattached)}."
        )
    if len(tops) > 1:
        added.append(Group(_unused_name("root", forest.number), children=tuple(tops)))
        changes.append(
            f"It adds a switch, “{added[-1].name}”, above {orders.short_hostlist(tops)}."
        )
    if not (network.is_tree and added):
        return None

    try:
        form, repaired = _with_groups(added, text, network)
        again = files.read(repaired, document.cluster, limit=files.NO_LIMIT)
        routes = (
            Network(again).route(nodes, replace(rules, fixed=fixed))
            for nodes in (targets, all_nodes)[: 1 + (len(all_nodes) > len(set(targets)))]
            for fixed in (True, False)
        )
        if again.has_errors or not all(route.passed for route in routes):
            return None
    except (files.CannotExport, CannotRoute):
        return None
    if not repaired.startswith(text.rstrip()):
        changes.append("It is rewritten, without comments or ignored keys.")
    return RepairedFile(changes=changes, format=form, text=repaired)


def _with_groups(added: list[Group], text: str, network: Network) -> tuple[Format, str]:
    document = network.document
    if document.format is Format.CONF and not document.has_errors:
        # Appending keeps the admin's comments and layout.
        lines = "".join(conf.line_for(group, Kind.TREE) for group in added)
        return Format.CONF, f"{text.rstrip()}\n\n{lines}"
    old = document.in_effect
    new = replace(old, groups=[*old.groups, *added])
    changed = replace(document, topologies=[new if t is old else t for t in document.topologies])
    form = Format.YAML if document.format is Format.YAML else Format.CONF
    return form, files.export(changed, form)


def _unused_name(name: str, taken: Container[str]) -> str:
    return next(new for n in count(1) if (new := name if n == 1 else f"{name}{n}") not in taken)
