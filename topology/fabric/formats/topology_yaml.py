"""topology.yaml, which may hold several topologies."""

from collections.abc import Sequence
from typing import Any

import yaml

from topology.fabric.findings import Findings, quoted, suggestion
from topology.fabric.formats.conf import numbers
from topology.fabric.formats.yaml_tree import Value, parse
from topology.fabric.hostlist import fold
from topology.fabric.model import Group, Kind, Topology

LIST_KEYS = {Kind.TREE: "switches", Kind.BLOCK: "blocks", Kind.RING: "rings", Kind.TORUS: "toruses"}
NAME_KEYS = {Kind.TREE: "switch", Kind.BLOCK: "block", Kind.RING: "ring", Kind.TORUS: "name"}
FLAT_OPTIONS = ("alpha_step_rank",)
TRUE = ("true", "yes", "on", "y", "t", "1")


def read(text: str, findings: Findings) -> list[Topology]:
    reader = _Reader(findings)
    found = map(reader.topology, reader.entries(parse(text, findings), "The file"))
    return [topology for topology in found if topology]


def write(topologies: Sequence[Topology]) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    plain = [_as_dict(topology) for topology in topologies]
    return yaml.dump(plain, Dumper=dumper, sort_keys=False, width=2**30, allow_unicode=True)


class _Reader:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings

    def topology(self, entry: Value) -> Topology | None:
        self.findings.next_topology()
        self.findings.count_names(1, entry.line, "entries")
        keys = self.keys(entry, "topology", "cluster_default", *Kind)
        if not (name := self.text(keys, "topology")):
            self.findings.error(
                "missing-name", entry.line, "Name this topology: add “topology: NAME”."
            )
        kinds = [k for k in Kind if k in keys and (k is not Kind.FLAT or self.is_flat(keys))]
        if len(kinds) != 1:
            has = f"has {' and '.join(kinds)}" if kinds else "has no kind"
            message = f"This topology {has}. Give it exactly one of {', '.join(Kind)}."
            self.findings.refuse("several-kinds" if kinds else "no-kind", entry.line, message)
            return None

        [kind], groups, sizes = kinds, [], []
        if kind is not Kind.FLAT:
            listing = LIST_KEYS[kind]
            body = self.keys(keys[kind], listing, *["block_sizes"] * (kind is Kind.BLOCK))
            groups = [self.group(kind, each) for each in self.entries(body.get(listing), listing)]
            if given := body.get("block_sizes"):
                texts = [size.text or "" for size in given.items or [given]]
                sizes = numbers(texts, given.line, self.findings)
        is_default = self.is_true(keys, "cluster_default")
        options = self.flat_options(keys[kind]) if kind is Kind.FLAT else {}
        return Topology(name or "default", kind, groups, sizes, is_default, entry.line, options)

    def is_flat(self, keys: dict[str, Value]) -> bool:
        return keys[Kind.FLAT].keys is not None or self.is_true(keys, Kind.FLAT)

    def flat_options(self, flat: Value) -> dict[str, bool]:
        if flat.keys is None:
            return {}
        message = "Options under flat need Slurm 26.05. For an earlier one, write “flat: true”."
        self.findings.note("needs-version", flat.line, message)
        keys = self.keys(flat, *FLAT_OPTIONS)
        return {key: self.is_true(keys, key) for key in keys}

    def group(self, kind: Kind, entry: Value) -> Group:
        self.findings.count_names(1, entry.line, "entries")
        name_key = NAME_KEYS[kind]
        others = {Kind.TREE: ["children"], Kind.TORUS: ["dims", "regions", "placements"]}
        keys = self.keys(entry, name_key, "nodes", *others.get(kind, []))
        name = self.text(keys, name_key)
        nodes = own = self.hostlist(keys, "nodes")
        children = self.hostlist(keys, "children")
        if nodes and children:
            message = f"{quoted(name)} has nodes, so Slurm drops its children."
            fix = "Give the nodes a leaf of their own."
            self.findings.warning("nodes-and-children", entry.line, f"{message} {fix}")
        for region in self.entries(keys.get("regions"), "regions"):
            nodes += self.hostlist(self.keys(region, "nodes", "anchor", "dims"), "nodes")
        geometry = {key: keys[key].plain() for key in others[Kind.TORUS] if key in keys}
        if "regions" in keys:
            geometry["nodes"] = fold(own)
        return Group(name, nodes, () if nodes else children, geometry=geometry, line=entry.line)

    def entries(self, value: Value | None, what: str) -> list[Value]:
        """Return a list's mappings. Slurm reads a single mapping as a list of one."""
        if value is None or value.is_null:
            return []
        listed = [value] if value.items is None else value.items
        for wrong in (each for each in listed if each.keys is None):
            message = (
                f"{what} must be a list of “key: value” entries. Check the dashes and indents."
            )
            self.findings.refuse("wrong-type", wrong.line, message)
        return [each for each in listed if each.keys is not None]

    def keys(self, value: Value, *known: str) -> dict[str, Value]:
        if value.keys is None:
            message = f"Slurm expects the key {known[0]} here. Add it, or check the indents."
            self.findings.refuse("wrong-type", value.line, message)
        given = value.keys or {}
        for key in given.keys() - set(known):
            cut_off = "If it belongs to the hostlist before it, put that in quotes."
            fix = cut_off if given[key].is_null else suggestion(key, known)
            message = f"Slurm silently ignores the key {quoted(key)}. {fix}"
            self.findings.note("ignored-key", given[key].line, message)
        return {key: each for key, each in given.items() if key in known and not each.is_null}

    def text(self, keys: dict[str, Value], key: str) -> str:
        if key in keys and keys[key].text is None:
            self.findings.refuse(
                "wrong-type", keys[key].line, f"{key} must be one piece of text. Quote it."
            )
        return (keys[key].text or "") if key in keys else ""

    def is_true(self, keys: dict[str, Value], key: str) -> bool:
        return self.text(keys, key).lower() in TRUE

    def hostlist(self, keys: dict[str, Value], key: str) -> tuple[str, ...]:
        if (value := keys.get(key)) is None or value.is_null:
            return ()
        if value.items is not None and all(item.text for item in value.items):
            text = ",".join(item.text or "" for item in value.items)
            message = f"Slurm needs {key} as one hostlist, not a list. Write {quoted(text)}."
            self.findings.error("wrong-type", value.line, message)
        else:
            text = self.text(keys, key)
        return self.findings.expand(text, value.line, key)


def _as_dict(topology: Topology) -> dict[str, Any]:
    head = {"topology": topology.name, "cluster_default": topology.is_default}
    if topology.kind is Kind.FLAT:
        return head | {"flat": dict(topology.options) or True}
    listing, name_key = LIST_KEYS[topology.kind], NAME_KEYS[topology.kind]
    entries = []
    for group in topology.groups:
        nodes = group.geometry.get("nodes", fold(group.nodes))
        entry = {name_key: group.name, **group.geometry, "children": fold(group.children)}
        entries.append({key: value for key, value in (entry | {"nodes": nodes}).items() if value})
    sizes = {"block_sizes": list(topology.block_sizes)} if topology.block_sizes else {}
    return head | {topology.kind.value: sizes | {listing: entries}}
