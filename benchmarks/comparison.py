"""Compares the working tree with a commit. Each runs its own code and its own benchmarks."""

import compileall
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.figure import Figure, column
from tests.support import revisions
from tests.support.revisions import WORKING_TREE, Installation

MAX_SLOWDOWN = 1.1
MEASURE = """
import importlib, json, pathlib, sys
figures = importlib.import_module(f"benchmarks.{sys.argv[1]}").measure()
pathlib.Path(sys.argv[2]).write_text(json.dumps([each._asdict() for each in figures]))
"""
"""Runs under either side's Python, so it uses only what every revision has."""

Run = Sequence[Figure]


class Pair(NamedTuple):
    """A figure's median on each side. It is None on a side that does not report the figure."""

    figure: Figure
    old: float | None
    new: float | None

    @property
    def slowdown(self) -> float | None:
        """Above 1 if the working tree is worse, whichever way the figure points."""
        if self.old is None or self.new is None:
            return None
        cost, base = (self.old, self.new) if self.figure.higher_is_better else (self.new, self.old)
        if cost == base:
            return 1.0
        return cost / base if base else math.inf

    @property
    def is_slower(self) -> bool:
        return (self.slowdown or 0) > MAX_SLOWDOWN

    def __str__(self) -> str:
        values = "".join(map(column, (self.old, self.new, self.slowdown)))
        flag = "  SLOWER" if self.is_slower else ""
        return f"{self.figure.name:<62}{values}  {self.figure.unit}{flag}"


def keeps_up(revision: str, parts: Sequence[str], rounds: int) -> bool:
    """Prints each part's figures. Returns whether every part ran, and none is slower."""
    old = revisions.install(revision)
    for side in (old, WORKING_TREE):  # Or one side would pay for compiling, and not the other.
        for package in side.source.glob("*/__init__.py"):
            compileall.compile_dir(package.parent, quiet=1)
    print(f"{'':<62}{revision[:11]:>12}{'now':>12}{'slowdown':>12}", flush=True)
    failed = [part for part in parts if not _compare_part(old, part, rounds)]
    print(f"Slower or broken: {', '.join(failed)}" if failed else "None is over 10% slower.")
    return not failed


def _compare_part(old: Installation, part: str, rounds: int) -> bool:
    if not (old.source / "benchmarks" / f"{part}.py").exists():
        print(f"[{part}] is newer than that commit, so it is not compared", flush=True)
        return True
    began = time.monotonic()
    runs: dict[Installation, list[Run]] = {old: [], WORKING_TREE: []}
    try:
        for number in range(rounds):
            # Each side goes first in turn, so that a drift in the machine's speed hits both.
            for side in (WORKING_TREE, old) if number % 2 else (old, WORKING_TREE):
                runs[side].append(_measure(side, part))
    except subprocess.CalledProcessError as error:
        print(f"[{part}] failed under {error.cmd[0]}", flush=True)
        return False
    pairs = pair_up(runs[old], runs[WORKING_TREE])
    print(f"[{part}] took {time.monotonic() - began:.0f} s", *pairs, sep="\n", flush=True)
    return not any(pair.is_slower for pair in pairs)


def _measure(side: Installation, part: str) -> Run:
    environment = dict(os.environ)
    if trace := environment.get("KTH_SP2"):  # The sides run in different folders.
        environment["KTH_SP2"] = str(Path(trace).resolve())
    with tempfile.NamedTemporaryFile() as result:
        command = [str(side.python), "-c", MEASURE, part, result.name]
        subprocess.run(command, cwd=side.source, env=environment, check=True)
        return [Figure(**fields) for fields in json.load(result)]


def pair_up(old_runs: Sequence[Run], new_runs: Sequence[Run]) -> list[Pair]:
    """Matches figures by name, and those that share a name by their order."""
    old, new = _by_key(old_runs), _by_key(new_runs)

    def median(figures: Run | None) -> float | None:
        return statistics.median(each.value for each in figures) if figures else None

    return [
        Pair((new.get(key) or old[key])[0], median(old.get(key)), median(new.get(key)))
        for key in new | old
    ]


def _by_key(runs: Sequence[Run]) -> dict[tuple[str, int], list[Figure]]:
    found: dict[tuple[str, int], list[Figure]] = {}
    for run in runs:
        seen = Counter[str]()
        for figure in run:
            seen[figure.name] += 1
            found.setdefault((figure.name, seen[figure.name]), []).append(figure)
    return found
