"""The same message under other rules."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypedDict

from topology.fabric.mend import Mended, mend
from topology.fabric.report import Figures, figures
from topology.fabric.routing import Network
from topology.fabric.split import Rules

WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)


class AtWidth(Figures):
    tree_width: int


class Study(TypedDict):
    legacy: Figures
    fixed: Figures
    widths: list[AtWidth]
    mended: Mended | None


def study(
    text: str,
    network: Network,
    targets: Sequence[str],
    rules: Rules,
    progress: Callable[[float], None],
) -> Study:
    versions = [replace(rules, fixed=fixed) for fixed in (False, True)]
    widths = [replace(rules, tree_width=width) for width in sorted({*WIDTHS, rules.tree_width})]
    variants = list(dict.fromkeys(versions + widths))
    found: dict[Rules, Figures] = {}
    for variant in variants:
        found[variant] = figures(network.route(targets, variant))
        progress(len(found) / (len(variants) + 2))
    legacy, fixed = (found[version] for version in versions)
    is_sound = legacy["passed"] and fixed["passed"]
    return Study(
        legacy=legacy,
        fixed=fixed,
        widths=[AtWidth(tree_width=each.tree_width, **found[each]) for each in widths],
        mended=None if is_sound else mend(text, network, targets, rules),
    )
