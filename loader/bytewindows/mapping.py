"""Maps many files side by side, so that one buffer has them all and none is kept open.

Python's own `mmap` holds a descriptor for each file, and a process may have only 1,024.
"""

import ctypes
import mmap
import os
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .formats import open_regular

MAP_FIXED = 0x10
"""The same on Linux, macOS and the BSDs. Python's module lacks it."""


class File(NamedTuple):
    path: Path
    size: int
    modified_ns: int

    @classmethod
    def at(cls, path: Path) -> "File":
        with open_regular(path) as (_, found):
            return cls(path, found.st_size, found.st_mtime_ns)


def map_files(files: Sequence[File]) -> tuple[mmap.mmap, list[int]]:
    """Return a read-only buffer, and where each file begins in it. Closing it unmaps them all."""
    # No MADV_RANDOM: without read-ahead, a cold start takes five times as long.
    if len(files) == 1:
        with open_regular(files[0].path) as (opened, _):
            return mmap.mmap(opened.fileno(), files[0].size, access=mmap.ACCESS_READ), [0]
    pages = (-(-file.size // mmap.PAGESIZE) for file in files)
    *starts, total = accumulate((count * mmap.PAGESIZE for count in pages), initial=0)
    whole = mmap.mmap(-1, total, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
    address = np.frombuffer(whole, np.uint8).ctypes.data
    for file, start in zip(files, starts, strict=True):
        if file.size:
            _map_at(address + start, file)
    return whole, starts


def _map_at(address: int, file: File) -> None:
    with open_regular(file.path) as (opened, found):
        if found.st_size != file.size:
            raise ValueError(f"{file.path} changed while it was being opened")
        flags = mmap.MAP_SHARED | MAP_FIXED
        if _libc_mmap()(address, file.size, mmap.PROT_READ, flags, opened.fileno(), 0) != address:
            raise OSError(number := ctypes.get_errno(), os.strerror(number), str(file.path))


@cache
def _libc_mmap() -> Any:
    call = ctypes.CDLL(None, use_errno=True).mmap
    call.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long
    call.restype = ctypes.c_void_p
    return call
