"""The command line of `make drill`."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest

from drills import crashes, disk
from drills.deployments import DEPLOYMENTS
from drills.report import DrillReport

DRILLS = (*DEPLOYMENTS, "disk")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m drills", description="See docs/drills.md.")
    add = parser.add_argument
    add("--set-up", choices=DRILLS, action="append", help="Repeatable. By default, all.")
    add("--seed", type=int, default=1)
    add("--jobs", type=positive, default=1000)
    add("--at-once", type=positive, default=3, help="The most processes to kill together.")
    add("--outage-s", type=positive, default=8, help="The longest that one stays dead.")
    add("--flood-mb", type=positive, default=4096, help="What the disk drill's job prints.")
    add("--keep", action="store_true", help="Keep the logs even if all holds.")
    add("--in-own-mounts", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def passes(drill: Callable[[Path], DrillReport], keep: bool) -> bool:
    folder, has_passed = Path(tempfile.mkdtemp(prefix="drill-")), False
    try:
        has_passed = not drill(folder).has_violations
    finally:
        if has_passed and not keep:
            shutil.rmtree(folder)
        else:
            print(f"The logs are kept in {folder}.")
    return has_passed


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that it cleans up.
    given = parse()
    if given.in_own_mounts:
        return not passes(partial(disk.run, given.flood_mb), given.keep)
    options = crashes.CrashOptions(given.seed, given.jobs, given.at_once, given.outage_s)
    results = []
    for name in given.set_up or DRILLS:
        if name in DEPLOYMENTS:
            results.append(passes(partial(crashes.run, name, options), given.keep))
        elif disk.can_mount():
            again = [sys.executable, "-m", "drills", *sys.argv[1:], "--in-own-mounts"]
            results.append(subprocess.call([*disk.IN_OWN_MOUNTS, *again]) == os.EX_OK)
        else:
            print("The disk drill needs a mount namespace, which is refused here.", file=sys.stderr)
            return 2 if all(results) else 1
    return not all(results)


try:
    sys.exit(main())
except pytest.skip.Exception as missing:
    print(f"{missing}.", file=sys.stderr)
    sys.exit(2)
