"""The drill's processes. It adopts their orphans, so its tree holds all of them and no others."""

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil

from shunter.common import linux
from shunter.node.processes import descendants, signal_all


@contextmanager
def adopting_orphans() -> Iterator[None]:
    linux.adopt_orphans()
    try:
        yield
    finally:
        while left := descendants(os.getpid()):
            signal_all(left, signal.SIGKILL)
            psutil.wait_procs(left, timeout=1)


def survivors(pid: int, timeout_s: float) -> Iterator[str]:
    for process in psutil.wait_procs(descendants(pid), timeout=timeout_s)[1]:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                yield f"process {process.pid} is left: {' '.join(process.cmdline())}"


def children_with(pid: int, argument: str) -> list[psutil.Process]:
    found = []
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(pid).children():
            with suppress(psutil.NoSuchProcess):
                found += [child] if argument in (child.name(), *child.cmdline()) else []
    return found


@contextmanager
def paused(processes: Iterable[psutil.Process]) -> Iterator[None]:
    processes = list(processes)
    signal_all(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(processes, signal.SIGCONT)
