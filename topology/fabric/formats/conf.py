"""topology.conf, and the output of `scontrol show topology`, which has its syntax."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from topology.fabric.findings import Findings, quoted, suggestion
from topology.fabric.hostlist import fold
from topology.fabric.model import Group, Kind, Topology

NAME_KEYS = {Kind.TREE: "SwitchName", Kind.BLOCK: "BlockName", Kind.RING: "RingName"}
OTHER_KEYS = {Kind.TREE: ("Nodes", "Switches", "LinkSpeed")}
SCONTROL_ONLY_KEYS = {"level", "blockindex", "blocksize", "ringindex", "ringsize"}

_PAIR = re.compile(r'\s*([\w.]+)\s*=\s*(?:"([^"]*)"|(\S*))(?=\s|$)|\s*(\S+)', re.ASCII)
_COMMENT = re.compile(r"(?<!\\)#.*")
_SCONTROL_LINE = re.compile(r"^[ \t]*\w+Name=\S+ (Level|BlockIndex|RingIndex)=[0-9]", re.MULTILINE)


class Pair(NamedTuple):
    key: str
    """As it was written."""
    value: str


def is_scontrol_output(text: str) -> bool:
    return bool(_SCONTROL_LINE.search(text))


def read(text: str, findings: Findings, *, from_scontrol: bool) -> list[Topology]:
    groups: dict[Kind, list[Group]] = {}
    block_sizes: list[int] = []
    if statements := list(islice(_statements(text), findings.limit + 1)):
        findings.count_names(len(statements), statements[-1][0], "entries")
    for line, statement in statements:
        if from_scontrol and "scontrol show" in statement:
            continue  # The prompt was pasted too.
        if not (pairs := _pairs(statement, line, findings)):
            continue
        kind = next((kind for kind, key in NAME_KEYS.items() if key.lower() in pairs), None)
        if kind:
            groups.setdefault(kind, []).append(_group(kind, pairs, line, findings, from_scontrol))
        elif list(pairs) == ["blocksizes"]:
            block_sizes = numbers(pairs["blocksizes"].value.split(","), line, findings)
            groups.setdefault(Kind.BLOCK, [])
        elif not (from_scontrol and "aggregatedblock" in pairs):
            first = quoted(next(iter(pairs.values())).key)
            message = f"The line begins with {first}, not SwitchName, BlockName or RingName."
            findings.refuse(
                "unknown-key",
                line,
                f"{message} If it goes on from the line above, end that with \\.",
            )

    if len(groups) > 1:
        line = max((each[0].line for each in groups.values() if each), default=1)
        message = f"It mixes {' and '.join(groups)} lines. Keep one kind, or use topology.yaml."
        findings.refuse("several-kinds", line, message)
    return [Topology("default", k, found, block_sizes, True) for k, found in groups.items()]


def write(topology: Topology) -> str:
    lines = [line_for(group, topology.kind) for group in topology.groups]
    if topology.block_sizes:
        lines.append(f"BlockSizes={','.join(map(str, topology.block_sizes))}\n")
    return "".join(lines)


def line_for(group: Group, kind: Kind) -> str:
    values = {NAME_KEYS[kind]: group.name, "Switches": fold(group.children)}
    values |= {"Nodes": fold(group.nodes), "LinkSpeed": str(group.link_speed or "")}
    quote = {key: '"' * (" " in value) for key, value in values.items()}
    text = " ".join(f"{key}={quote[key]}{v}{quote[key]}" for key, v in values.items() if v)
    return text.replace("#", r"\#") + "\n"


def numbers(texts: list[str], line: int, findings: Findings) -> list[int]:
    found = []
    for text in texts:
        if match := re.fullmatch(r"([0-9]{1,10})([kK]?)", text):
            found.append(int(match[1]) * (1024 if match[2] else 1))
        else:
            findings.error(
                "bad-number",
                line,
                f"Slurm cannot read {quoted(text)}. Write a number of up to 10 digits.",
            )
    return found


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Yield each statement's line number and text, with continuations joined and no comments."""
    pieces: list[str] = []
    for number, line in enumerate(io.StringIO(text + "\n\n"), start=1):
        piece = _COMMENT.sub("", line).rstrip(" \t\r\n").replace(r"\#", "#")
        pieces.append(piece.removesuffix("\\"))
        if not piece.endswith("\\"):
            if statement := "".join(pieces).strip(" \t"):
                yield number - len(pieces) + 1, statement
            pieces = []


def _pairs(statement: str, line: int, findings: Findings) -> dict[str, Pair]:
    """Return the statement's pairs, by their key in lower case."""
    if statement.lower().startswith("include "):
        findings.refuse(
            "include", line, "Shunter cannot see the included file. Paste its lines here."
        )
        return {}
    pairs: dict[str, Pair] = {}
    last = ""
    for match in _PAIR.finditer(statement):
        key, in_quotes, bare, stray = match.groups()
        if key:
            if (last := key.lower()) in pairs:
                findings.warning(
                    "repeated-key", line, f"Only the last {key} counts. Merge them into one."
                )
            if bare == "" and not is_scontrol_output(statement):
                findings.error("syntax", line, f"{key} has no value. Give it one, or remove it.")
            elif in_quotes == "" and last == "switches":
                findings.error(
                    "empty-children", line, "An empty Switches crashes slurmctld. Remove it."
                )
            pairs[last] = Pair(key, bare if in_quotes is None else in_quotes)
        elif last and (pairs[last].value.endswith(",") or stray.startswith(",")):
            message = (
                f"A space ends the list before {quoted(stray)}. Remove it, or the line's indent."
            )
            findings.error("syntax", line, message)
            pairs[last] = Pair(pairs[last].key, pairs[last].value + stray)
        else:
            findings.refuse("syntax", line, f"Slurm cannot read {quoted(stray)}. Write Key=value.")
            break
    return pairs


def _group(
    kind: Kind,
    pairs: dict[str, Pair],
    line: int,
    findings: Findings,
    from_scontrol: bool,
) -> Group:
    name_key = NAME_KEYS[kind]
    known = (name_key, *OTHER_KEYS.get(kind, ["Nodes"]))
    if next(iter(pairs)) != name_key.lower():
        findings.error("unknown-key", line, f"Slurm needs {name_key} first on the line. Move it.")
    for key in (
        pairs.keys()
        - {each.lower() for each in known}
        - (SCONTROL_ONLY_KEYS if from_scontrol else set())
    ):
        message = f"Slurm knows no key {quoted(pairs[key].key)} here. {suggestion(key, known)}"
        findings.error("unknown-key", line, message)

    values = {key: pairs.get(key.lower(), Pair(key, "")).value for key in known}
    name, nodes, children = values[name_key], values["Nodes"], values.get("Switches", "")
    if from_scontrol and (children or nodes == "(null)"):
        nodes = ""  # scontrol lists every node below an upper switch.
    if nodes and children:
        message = f"{quoted(name)} has both Nodes and Switches. Give its nodes a leaf of their own."
        findings.refuse("nodes-and-children", line, message)
    speed = numbers([text], line, findings) if (text := values.get("LinkSpeed")) else []
    return Group(
        name,
        findings.expand(nodes, line, "nodes"),
        findings.expand(children, line, "children"),
        link_speed=speed[0] if speed else None,
        line=line,
    )
