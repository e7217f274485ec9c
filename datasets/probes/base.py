import os
from collections.abc import Callable
from typing import BinaryIO, TypedDict

TRUNCATED = "it was cut short while it was being read"

Progress = Callable[[float], None]


class SplitRange(TypedDict):
    """A split's place in the file."""

    name: str
    offset: int
    length: int


def read(file: BinaryIO, offset: int, length: int) -> bytes:
    if len(data := os.pread(file.fileno(), length, offset)) < length:
        raise EOFError(TRUNCATED)
    return data


def sub_progress(progress: Progress, start: float, end: float) -> Progress:
    return lambda share: progress(start + share * (end - start))
