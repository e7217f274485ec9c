"""Telling a process from a later one with the same PID, and signalling whole trees."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import psutil


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _started(pid: int) -> int | None:
    """Read a live process's start time, in ticks since boot, which no clock change can move."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == b"Z" else int(fields[18])


class ProcessIdentity(NamedTuple):
    """Identifies one process, even after its PID is reused or the machine restarts."""

    boot_id: str
    pid: int
    started: int | None

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(boot_id(), pid, _started(pid))

    def is_alive(self) -> bool:
        return self.started is not None and self == ProcessIdentity.of(self.pid)

    def signal(self, number: int) -> None:
        if self.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def children(pid: int, *, recursive: bool = False) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=recursive)
    except psutil.NoSuchProcess:
        return []


def descendants(pid: int) -> list[psutil.Process]:
    return children(pid, recursive=True)


def leftover_processes(
    leader: ProcessIdentity | None, variable: str, value: str
) -> list[psutil.Process]:
    """Find a leader's descendants and session, and any process with the variable set so."""
    # Linux reuses no PID while a session has it, so if it was reused, the session is over.
    session = leader.pid if leader and _started(leader.pid) in (None, leader.started) else None
    found = descendants(session) if session else []
    for process in psutil.process_iter(["environ"]):
        with suppress(OSError):
            is_marked = (process.info["environ"] or {}).get(variable) == value
            if is_marked or os.getsid(process.pid) == session:
                found.append(process)
    return found


def signal_all(processes: Iterable[psutil.Process], *numbers: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            for number in numbers:
                process.send_signal(number)


def handles(process: psutil.Process, number: int) -> bool:
    """Return whether the process catches the signal, or blocks it so as to wait for it."""
    with suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_bytes()
        masks = re.findall(rb"^Sig(?:Cgt|Blk):\s*([0-9a-f]+)$", status, re.MULTILINE)
        return any(int(mask, 16) >> (number - 1) & 1 for mask in masks)
    return False
