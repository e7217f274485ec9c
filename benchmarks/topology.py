"""How long large and awkward topology files take. docs/performance.md gives the method."""

import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from benchmarks.figure import Figure
from tests.support.service import Service
from tests.support.waiting import until
from topology.fabric import files
from topology.fabric.report import report
from topology.fabric.routing import CannotRoute, Network
from topology.fabric.split import Rules

PER_LEAF = PER_SPINE = 32
REPEATS = 3
_names = (f"bench-{n}" for n in count())

CHAIN = "".join(f"SwitchName=s{n} Switches=s{n - 1}\n" for n in range(1, 5000))
ALIAS_BOMB = "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
CHAIN_WITH_LEAVES = "".join(
    f"SwitchName=s{n} Switches=s{n - 1},l{n}\nSwitchName=l{n} Nodes=n{n}\n" for n in range(1, 5000)
)
WORST_CASES = {
    "n[1-60000]x[1-60000] (refused)": "SwitchName=s Nodes=n[1-60000]x[1-60000]",
    "YAML alias bomb (refused)": "a0: &a0 [x, x]\n" + ALIAS_BOMB,
    "Chain of 5,000 switches": "SwitchName=s0 Nodes=n[1-64]\n" + CHAIN,
    "The same with a leaf on each (check refused)": "SwitchName=s0 Nodes=n0\n" + CHAIN_WITH_LEAVES,
}


def measure() -> Iterator[Figure]:
    for nodes in (6_500, 65_536):
        seconds = statistics.median(_in_process(_tree(nodes)) for _ in range(REPEATS))
        yield Figure(f"Findings and relay tree, {nodes:,} nodes", seconds, at_most=2)
    for nodes in (6_500, 65_536):
        seconds = statistics.median(_in_process(_dual_rail(nodes)) for _ in range(REPEATS))
        yield Figure(f"Dual-rail chain, {nodes:,} nodes", seconds)
    for name, text in WORST_CASES.items():
        yield Figure(name, statistics.median(_in_process(text) for _ in range(REPEATS)), at_most=2)
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        for nodes in (6_500, 65_536):
            seconds = statistics.median(_over_http(service, nodes) for _ in range(REPEATS))
            yield Figure(f"Import to relay tree over HTTP, {nodes:,} nodes", seconds, at_most=2)


def _tree(nodes: int) -> str:
    starts = range(0, nodes, PER_LEAF)
    spines = range(0, len(starts), PER_SPINE)
    lines = [
        f"SwitchName=leaf{n} Nodes=n[{start}-{min(start + PER_LEAF, nodes) - 1}]"
        for n, start in enumerate(starts)
    ]
    lines += [
        f"SwitchName=spine{n} Switches=leaf[{start}-{min(start + PER_SPINE, len(starts)) - 1}]"
        for n, start in enumerate(spines)
    ]
    return "\n".join([*lines, f"SwitchName=core Switches=spine[0-{len(spines) - 1}]"])


def _dual_rail(nodes: int) -> str:
    """Puts the same tree twice under one root, so that the message visits every node in turn."""
    rails = (re.sub(r"leaf|spine|core", rf"{rail}\g<0>", _tree(nodes)) for rail in "ab")
    return "\n".join([*rails, "SwitchName=root Switches=acore,bcore"])


def _in_process(text: str) -> float:
    began = time.perf_counter()
    if (document := files.read(text)).topologies:
        with suppress(CannotRoute):
            report(Network(document).route(document.nodes(), Rules()))
    return time.perf_counter() - began


def _over_http(service: Service, nodes: int) -> float:
    name = next(_names)
    text = f"# {name}, so that no cache has it\n{_tree(nodes)}"
    began = time.perf_counter()
    imported = service.post("topologies/", {"name": name, "text": text})
    check = f"route-checks/{imported['route_check']}/"
    until(lambda: service.get(check)["result"], "the check")
    assert len(service.get(check + "tree/")["senders"]) == nodes
    seconds = time.perf_counter() - began
    until(lambda: service.get(check + "what-if/")["result"], "the worker to be idle again")
    return seconds
