"""Runs the benchmarks: `make bench ARGS="[--against REV] [--rounds N] [PART ...]"`.

It exits with 1 if a figure misses its target or, with --against, is more than 10% worse than REV's.
"""

import argparse
import os
import platform
import sys
from collections.abc import Sequence
from importlib import import_module

from benchmarks import comparison
from tests.support import revisions

PARTS = (
    "scheduling",
    "short_jobs",
    "neighbours",
    "dashboards",
    "idle",
    "scale",
    "million",
    "preemption",
    "load",
    "replay",
    "usage",
    "slurm",
    "kubernetes",
    "client",
    "topology",
    "profiling",
    "loader",
)


def meets_targets(parts: Sequence[str]) -> bool:
    missed = False
    for part in parts:
        for figure in import_module(f"benchmarks.{part}").measure():
            print(figure, flush=True)
            missed |= figure.misses
    return not missed


def main() -> bool:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--against", metavar="REV", help="a commit to compare the working tree to")
    parser.add_argument("--rounds", type=int, default=1, help="runs of each side, with --against")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no benchmark {unknown.pop()}. Choose from {', '.join(PARTS)}.")
    if options.rounds < 1 or (options.rounds > 1 and not options.against):
        parser.error("--rounds takes 1 or more, and needs --against.")

    print(f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}")
    if not options.against:
        return meets_targets(options.parts or PARTS)
    try:
        return comparison.keeps_up(options.against, options.parts or PARTS, options.rounds)
    except revisions.UnknownRevision as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
