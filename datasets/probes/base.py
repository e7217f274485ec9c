import os
from collections.abc import Callable
from typing import BinaryIO, TypedDict

TRUNCATED = "it was cut short while it was being read"

Progress = Callable[[float], None]


class SplitRange(TypedDict):
    """A split's name, and its range of bytes in the file."""

    name: str
    offset: int
    length: int


def read(file: BinaryIO, offset: int, length: int) -> bytes:
    """Read exactly `length` bytes, or raise EOFError."""
    if len(data := os.pread(file.fileno(), length, offset)) < length:
        raise EOFError(TRUNCATED)
    return data


def sub_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback that maps one phase's progress, from 0 to 1, onto `start` to `end`."""
    return lambda share: progress(start + share * (end - start))
