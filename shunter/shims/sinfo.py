"""Lists the partitions, which are Shunter's pools, and their nodes: sinfo [OPTION]..."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from scheduler.sbatch.options import Options
from shunter.common.command_lines import Syntax
from shunter.errors import ShunterError
from shunter.shims import nodes, selection, wording
from shunter.shims.columns import Column, Field, Table
from shunter.shims.nodes import SHORT_STATES, NodeUse, Partition
from shunter.shims.site import Site, listed
from topology.fabric.hostlist import fold

SYNTAX = Syntax(
    "all/a exact/e format/o= Format/O= long/l Node/N nodes/n= noheader/h partition/p= sort/S=",
    "states/t= summarize/s list-reasons/R responding/r local hide noconvert",
)
STATES = ("idle", "down", *SHORT_STATES)
SUMS = ("nodes", "nodelist", "nodeaiot", "nodeai", "cpusstate", "partition", "partitionname")
"""These describe all of a line's nodes together, so nodes need not agree in them to share it."""


class Row(NamedTuple):
    partition: Partition
    nodes: list[NodeUse]

    def counts(self, size: Callable[[NodeUse], tuple[int, int]]) -> list[int]:
        """Sum what is allocated, idle, unavailable and there in all. `size` gives the ends."""
        used, total = (sum(size(each)[n] for each in self.nodes) for n in (0, 1))
        idle = sum(size(each)[1] - size(each)[0] for each in self.nodes if each.is_available)
        return [used, idle, total - used - idle, total]


def _of_node(letter: str, heading: str, value: Callable[[NodeUse], object]) -> Field[Row]:
    return Field(letter, heading, lambda row: value(row.nodes[0]) if row.nodes else "n/a")


def _nodes(row: Row) -> list[str]:
    return list(map(str, row.counts(lambda each: (bool(each.cpus), 1))))


def _cpus(row: Row) -> str:
    return "/".join(map(str, row.counts(lambda each: (each.cpus, each.node["cpus"]))))


def _time_limit(row: Row) -> str:
    limit_s = row.partition.pool["max_time_limit_s"]
    return wording.duration(limit_s, is_short=True) if limit_s else "infinite"


TABLE = Table[Row](
    {
        "partition": Field(
            "P",
            "PARTITION",
            lambda row: row.partition.pool["name"] + "*" * row.partition.is_default,
        ),
        "partitionname": Field("R", "PARTITION", lambda row: row.partition.pool["name"]),
        "available": Field("a", "AVAIL", lambda row: "up"),
        "time": Field("l", "TIMELIMIT", _time_limit),
        "nodes": Field("D", "NODES", lambda row: len(row.nodes)),
        "nodelist": Field("N", "NODELIST", lambda row: fold(e.node["name"] for e in row.nodes)),
        "nodeaiot": Field("F", "NODES(A/I/O/T)", lambda row: "/".join(_nodes(row))),
        "nodeai": Field("A", "NODES(A/I)", lambda row: "/".join(_nodes(row)[:2])),
        "cpusstate": Field("C", "CPUS(A/I/O/T)", _cpus),
        "nodehost": _of_node("n", "HOSTNAMES", lambda each: each.node["name"]),
        "nodeaddr": _of_node("o", "NODE_ADDR", lambda each: each.node["address"]),
        "statelong": _of_node("T", "STATE", lambda each: each.state),
        "statecompact": _of_node("t", "STATE", lambda e: SHORT_STATES.get(e.state, e.state)),
        "reason": _of_node("E", "REASON", lambda each: each.reason),
        "cpus": _of_node("c", "CPUS", lambda each: each.node["cpus"]),
        "memory": _of_node("m", "MEMORY", lambda each: each.node["memory_mb"]),
        "allocmem": _of_node("", "ALLOCMEM", lambda each: each.memory_mb),
        "features": _of_node("f", "AVAIL_FEATURES", lambda each: each.features),
        "gres": _of_node("G", "GRES", lambda each: each.gres),
        "gresused": _of_node("", "GRES_USED", lambda each: f"gpu:{each.gpus}"),
    }
)


def run(arguments: list[str]) -> int:
    options, words = SYNTAX.anywhere(arguments)
    if words:
        raise ShunterError(f"Unrecognized option: {words[0]}")
    partitions = [_narrowed(each, options) for each in nodes.partitions(Site())]
    if "partition" in options:
        partitions = [
            each for each in partitions if each.pool["name"] in listed(options["partition"])
        ]
    if "Format" in options:
        columns = TABLE.by_names(options["Format"])
    else:
        columns = TABLE.by_letters(options.get("format") or _default_format(options, partitions))
    rows = [row for each in partitions for row in _rows(each, columns, options)]
    if "long" in options and "noheader" not in options:
        print(time.strftime("%a %b %d %H:%M:%S %Y"))
    order = options.get("sort", "N" if "Node" in options else "")
    TABLE.show(columns, TABLE.ordered(rows, order), has_header="noheader" not in options)
    return 0


def _default_format(options: Options, partitions: list[Partition]) -> str:
    name = max([9, *(len(each.pool["name"]) + each.is_default for each in partitions)])
    node = max([8, *(len(use.node["name"]) for each in partitions for use in each.nodes)])
    if "list-reasons" in options:
        return "%20E %N"
    if "summarize" in options:
        return f"%{name}P %.5a %.10l %.16F %N"
    if "Node" in options:
        more = "%.11T %4c %.6m %.8f %20E" if "long" in options else "%6t"
        return f"%{node}N  %.5D %.{name}P {more}"
    state = "%.11T" if "long" in options else "%.6t"
    return os.environ.get("SINFO_FORMAT") or f"%{name}P %.5a %.10l %.6D {state} %N"


def _narrowed(partition: Partition, options: Options) -> Partition:
    chosen = partition.nodes
    if "nodes" in options:
        named = set(selection.hosts(options["nodes"]))
        chosen = [each for each in chosen if each.node["name"] in named]
    if "states" in options:
        wanted = tuple(listed(options["states"].lower().replace("drng", "draining")))
        if unknown := [word for word in wanted if not any(s.startswith(word) for s in STATES)]:
            raise ShunterError(f"Invalid node state specified: {unknown[0]}")
        chosen = [each for each in chosen if each.state.startswith(wanted)]
    if "list-reasons" in options:
        chosen = [each for each in chosen if not each.is_available]
    if "responding" in options:
        chosen = [each for each in chosen if each.state != "down"]
    return partition._replace(nodes=chosen)


def _rows(partition: Partition, columns: list[Column], options: Options) -> list[Row]:
    """Put the nodes on one line that would look the same."""
    if "Node" in options:
        return [Row(partition, [each]) for each in partition.nodes]
    own, groups = [each for each in columns if each.name not in SUMS], dict[str, list[NodeUse]]()
    for each in partition.nodes:
        groups.setdefault(repr(TABLE.values(own, Row(partition, [each]))), []).append(each)
    is_listed_anyway = any(c.name.startswith("partition") for c in columns)
    return [Row(partition, group) for group in groups.values() or [[]] * is_listed_anyway]
