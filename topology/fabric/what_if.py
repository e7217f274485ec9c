"""Routing the same message with other Slurm versions, other widths and a repaired file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypedDict

from topology.fabric.repair import RepairedFile, repair
from topology.fabric.report import RouteStats, stats
from topology.fabric.routing import Network
from topology.fabric.split import Rules

WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)


class StatsAtWidth(RouteStats):
    tree_width: int


class WhatIfResult(TypedDict):
    legacy: RouteStats
    fixed: RouteStats
    widths: list[StatsAtWidth]
    mended: RepairedFile | None


def study(
    text: str,
    network: Network,
    targets: Sequence[str],
    rules: Rules,
    progress: Callable[[float], None],
) -> WhatIfResult:
    versions = [replace(rules, fixed=fixed) for fixed in (False, True)]
    widths = [replace(rules, tree_width=width) for width in sorted({*WIDTHS, rules.tree_width})]
    variants = list(dict.fromkeys(versions + widths))
    found: dict[Rules, RouteStats] = {}
    for variant in variants:
        found[variant] = stats(network.route(targets, variant))
        progress(len(found) / (len(variants) + 2))
    legacy, fixed = (found[version] for version in versions)
    passes_both = legacy["passed"] and fixed["passed"]
    return WhatIfResult(
        legacy=legacy,
        fixed=fixed,
        widths=[StatsAtWidth(tree_width=each.tree_width, **found[each]) for each in widths],
        mended=None if passes_both else repair(text, network, targets, rules),
    )
