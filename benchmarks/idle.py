"""What `shunter up` costs while nothing happens. docs/performance.md gives the method."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import stopwatch
from benchmarks.figure import Figure
from tests.support.service import Service

WARM_UP_S, MEASURE_S = 12, 30


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)).migrated() as service:
        stopwatch.lone_start(stopwatch.to_shunter(service))
        time.sleep(WARM_UP_S)
        processes = _processes(service)
        before = _cpu_s(processes)
        time.sleep(MEASURE_S)
        share = (_cpu_s(processes) - before) / MEASURE_S
        yield Figure("Idle: CPU", 100 * share, "% of a core", at_most=2)
        memory = sum(each.memory_full_info().pss for each in processes)
        yield Figure("Idle: memory (PSS)", memory / 1e6, "MB", at_most=350)
        yield Figure("Idle: processes", len(processes), "")


def _processes(service: Service) -> list[psutil.Process]:
    """Find the service's processes, and the launcher, which has left their tree."""
    top = psutil.Process(service.process.pid)
    launchers = [
        each
        for each in psutil.process_iter(["cmdline", "open_files"])
        if "shunter.node.launcher" in (each.info["cmdline"] or ())
        and any(Path(file.path).is_relative_to(service.home) for file in each.info["open_files"])
    ]
    return [top, *top.children(recursive=True), *launchers]


def _cpu_s(processes: list[psutil.Process]) -> float:
    return sum(times.user + times.system for times in (each.cpu_times() for each in processes))
