"""Comparing slurmctld's ROUTE lines with the splits that the rules predict."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypedDict

from topology.fabric import hostlist
from topology.fabric.findings import MAX_NAMES
from topology.fabric.orders import folded
from topology.fabric.routing import CannotRoute, Network, Split
from topology.fabric.split import MAX_TREE_WIDTH, Rules

MAX_SPLITS = 100
MAX_TARGETS = 2 * MAX_NAMES

# Old releases print the wrong switch's name, so only the nodes are read.
_LINE = re.compile(
    r"ROUTE: (?:split_hostlist: hl=(?P<targets>[!-~]+) tree_width (?P<width>[0-9]{1,5})"
    r"|\.\.\. sublist\[[0-9]+\] (?:switch=\S+ :: )?(?P<sublist>[!-~]+)"
    r"|didn.t find switch containing nodes=(?P<fallback>[!-~]+))"
)
_MULTIPLE_NAMES = re.compile(r"[,\[]")
NO_SPLITS = (
    "It has no “ROUTE: split_hostlist” line. slurmctld writes those with DebugFlags=Route and "
    "SlurmctldDebug=debug."
)
VERDICTS = {
    "fixed": "The cluster behaves as after the fix in Slurm 26.05.2.",
    "legacy": "The cluster behaves as before the fix in Slurm 26.05.2.",
    "mixed": "Some splits are as before the fix and some as after. Was Slurm upgraded meanwhile?",
    "either": "Every split is as predicted, and none of them differs before and after the fix.",
    "neither": "Some splits match neither prediction. The cluster may use another topology.",
    "unknown": "The log shows no sublists. It needs SlurmctldDebug=debug.",
}


class SplitShape(TypedDict):
    sublists: list[str]
    fallback: str


class SplitComparison(TypedDict):
    line: int
    times: int
    targets: str
    tree_width: int
    matches: str
    """`fixed`, `legacy`, `either`, `neither`, or `unknown` if no sublist was logged."""
    logged: SplitShape
    fixed: SplitShape | None
    legacy: SplitShape | None
    problem: str


class LogComparison(TypedDict):
    behaves: str
    summary: str
    splits: list[SplitComparison]
    left_out: int


class LoggedSplit(NamedTuple):
    targets: str
    width: int
    sublists: tuple[str, ...] = ()
    fallback: tuple[str, ...] = ()


def has_splits(log: str) -> bool:
    return next(_read(log), None) is not None


def only_route_lines(log: str) -> str:
    """Blank all other lines, so that each ROUTE line keeps its number."""
    return "\n".join(line if _LINE.search(line) else "" for line in _lines(log))


def compare(log: str, network: Network, *, route_tree: bool = True) -> LogComparison:
    first_line: dict[LoggedSplit, int] = {}
    times: Counter[LoggedSplit] = Counter()
    for line, logged in _read(log):
        first_line.setdefault(logged, line)
        times[logged] += 1

    splits: list[SplitComparison] = []
    remaining = MAX_TARGETS
    # A one-node split says nothing about the version, so it is compared last and not counted.
    for logged, line in sorted(first_line.items(), key=lambda pair: _has_one_target(pair[0])):
        if len(splits) == MAX_SPLITS or remaining <= 0:
            break
        compared, cost = _compare_one(logged, network, route_tree)
        splits.append(compared | {"line": line, "times": times[logged]})
        remaining -= cost

    seen = {split["matches"] for split in splits if _MULTIPLE_NAMES.search(split["targets"])}
    seen |= {"mixed"} if seen >= {"fixed", "legacy"} else set()
    behaves = next(
        (v for v in ("neither", "mixed", "fixed", "legacy", "either") if v in seen), "unknown"
    )
    left_out = len(first_line) - len(splits)
    unseen = sum(not _has_one_target(logged) for logged in first_line) - len(splits)
    summary = VERDICTS[behaves] + f" {unseen:,} more splits were not compared." * (unseen > 0)
    splits.sort(key=lambda split: split["line"])
    return LogComparison(behaves=behaves, summary=summary, splits=splits, left_out=left_out)


def first_fallback(log: str) -> tuple[int, str] | None:
    """Find the first split in which the controller fell back, and return its line and nodes."""
    return next(((n, ",".join(split.fallback)) for n, split in _read(log) if split.fallback), None)


def _has_one_target(logged: LoggedSplit) -> bool:
    return not _MULTIPLE_NAMES.search(logged.targets)


def _lines(log: str) -> list[str]:
    """Split the log into lines, without the colours that slurmctld adds in a terminal."""
    return re.sub(r"\x1b\[[0-9;]*m", "", log).replace("\xa0", " ").splitlines()


def _read(log: str) -> Iterator[tuple[int, LoggedSplit]]:
    start, head, lists = 0, None, dict[str, list[str]]()
    for number, line in enumerate([*_lines(log), "ROUTE: split_hostlist: hl=- tree_width 1"], 1):
        if not (match := _LINE.search(line)):
            continue
        if not match["targets"]:
            lists.setdefault(str(match.lastgroup), []).append(match["sublist"] or match["fallback"])
            continue
        if head:
            sublists, fallback = (tuple(lists.get(key, ())) for key in ("sublist", "fallback"))
            yield start, head._replace(sublists=sublists, fallback=fallback)
        start, head, lists = number, LoggedSplit(match["targets"], int(match["width"])), {}


def _compare_one(
    logged: LoggedSplit, network: Network, route_tree: bool
) -> tuple[SplitComparison, int]:
    shown = SplitShape(sublists=list(logged.sublists), fallback=",".join(logged.fallback))
    compared = SplitComparison(
        line=0, times=0, targets=logged.targets, tree_width=logged.width, matches="neither",
        logged=shown, fixed=None, legacy=None, problem="",
    )  # fmt: skip
    cost = 0
    try:
        for names in (logged.targets, ",".join(logged.sublists + logged.fallback)):
            cost = max(cost, len(hostlist.expand(names, limit=MAX_NAMES)))
        targets = hostlist.expand(logged.targets, limit=MAX_NAMES)
        seen = SplitShape(
            sublists=list(map(_normalize, logged.sublists)), fallback=_normalize(shown["fallback"])
        )
        width = min(logged.width, MAX_TREE_WIDTH) or Rules().tree_width
        fixed, legacy = (
            _shape(network.split(targets, Rules(width, route_tree, is_fixed)))
            for is_fixed in (True, False)
        )
    except (hostlist.HostlistError, CannotRoute) as error:
        return compared | {"problem": str(error)}, cost

    matches = [["neither", "legacy"], ["fixed", "either"]][seen == fixed][seen == legacy]
    if not logged.sublists and not logged.fallback:
        matches = "either" if len(targets) == 1 else "unknown"
    return compared | {"matches": matches, "fixed": fixed, "legacy": legacy}, cost


def _normalize(nodes: str) -> str:
    return folded(hostlist.expand(nodes, limit=MAX_NAMES))


def _shape(split: Split) -> SplitShape:
    relayed = split.sublists[: len(split.sublists) - len(split.fallback)]
    return SplitShape(
        sublists=[folded(each.nodes) for each in relayed], fallback=folded(split.fallback)
    )
