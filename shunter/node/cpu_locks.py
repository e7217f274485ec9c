"""Keeps two jobs off one CPU, even if they belong to different workers on the machine.

A supervisor holds CPU number N by a lock on byte N of a folder. The kernel drops it when the
supervisor dies, and a worker's restart does not touch it. The locks are shared ones, which any
account can take without a file to write to. So a taker locks first, and then looks for others.
"""

import fcntl
import os
import random
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from shunter.node import cpu_layout
from shunter.node.cpu_layout import Cpu

FLOCK = struct.Struct("hhqqi0q")
MAX_TRIES = 50
MAX_BACKOFF_S = 0.001


@contextmanager
def reserved(folder: str, layout: Sequence[Cpu], count: int) -> Iterator[list[int]]:
    """Hold so many of the CPUs, and yield their numbers. Empty if too few are free."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield _reserve(descriptor, layout, count)
    finally:
        os.close(descriptor)


def _reserve(descriptor: int, layout: Sequence[Cpu], count: int) -> list[int]:
    for tries in range(1, MAX_TRIES + 1):
        free = {cpu.number for cpu in layout if not _is_held_by_another(descriptor, cpu.number)}
        chosen = cpu_layout.choose(layout, free, count)
        for number in chosen:
            _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, number)
        if not any(_is_held_by_another(descriptor, number) for number in chosen):
            return chosen
        for number in chosen:
            _lock(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, number)
        time.sleep(random.uniform(0, MAX_BACKOFF_S * tries))
    return []


def _is_held_by_another(descriptor: int, number: int) -> bool:
    return _lock(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, number) != fcntl.F_UNLCK


def _lock(descriptor: int, command: int, kind: int, byte: int) -> int:
    answer = fcntl.fcntl(descriptor, command, FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0))
    return int(FLOCK.unpack(answer)[0])
