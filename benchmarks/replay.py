"""`shunter replay` on the KTH trace. docs/performance.md gives the method."""

import os
import subprocess
import time
from collections.abc import Iterator

from benchmarks.figure import Figure
from tests.support.service import SHUNTER


def measure() -> Iterator[Figure]:
    if not (trace := os.environ.get("KTH_SP2")):
        print("Replay is skipped: set KTH_SP2 to the path of KTH-SP2.swf.gz.")
        return
    for policy in ("backfill", "fcfs"):
        began = time.perf_counter()
        command = [*SHUNTER, "replay", trace, "--policy", policy]
        subprocess.run(command, check=True, capture_output=True)
        yield Figure(f"Replaying KTH-SP2, {policy}", time.perf_counter() - began, at_most=30)
