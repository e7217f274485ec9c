"""How long client commands take, from start to exit. docs/performance.md gives the method."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure
from tests.support.service import SHUNTER, Service

RUNS = 15
QUEUED = 20


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder), "--cpus=1") as service:
        service.post("pools/", {"name": "rigs", "executor": "lease"})
        service.post("nodes/", {"pool": "rigs", "name": "rig"})
        running = service.submit("echo started; sleep 600", time_limit_s=600)
        service.wait_for(running, "running")
        waiting = [service.submit("true", time_limit_s=60) for _ in range(QUEUED)]

        # An installed package has its bytecode, whatever this shell says about writing it.
        cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        environment = service.environment | cached
        for label, words, target_s in (
            ("--version", ["--version"], None),
            (f"queue, of {QUEUED + 1} jobs", ["queue"], 0.4),
            ("why", ["why", str(waiting[-1])], 0.4),
            ("logs", ["logs", str(running)], 0.4),
            ("submit", ["submit", "--hold", "true"], 0.4),
            ("lease, granted and given back", ["lease", "--pool=rigs", "true"], None),
        ):
            took = [_timed(words, environment) for _ in range(RUNS)]
            yield Figure(f"shunter {label}, median", statistics.median(took), at_most=target_s)


def _timed(words: list[str], environment: dict[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run([*SHUNTER, *words], env=environment, check=True, capture_output=True)
    return time.perf_counter() - began
