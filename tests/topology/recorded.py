import json
from pathlib import Path

import pytest

from topology.fabric import files
from topology.fabric.hostlist import expand
from topology.fabric.routing import Network
from topology.fabric.split import Rules

DATA = Path(__file__).parents[1] / "data"
TWO_LEAVES = "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\n"


def cases(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def each(some):
    return pytest.mark.parametrize("case", some, ids=lambda case: case["id"])


def names(hostlist):
    return expand(hostlist, limit=10**6)


def read(text, nodes=""):
    return files.read(text, files.read_cluster(nodes))


def route(text, nodes="", targets="", **rules):
    document = read(text, nodes)
    return Network(document).route(names(targets) or document.nodes(), Rules(**rules))


def codes(document, severity=None):
    return [f.code for f in document.findings if severity in (None, f.severity)]
