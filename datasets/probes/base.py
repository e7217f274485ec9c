import os
from collections.abc import Callable
from typing import BinaryIO, TypedDict

Progress = Callable[[float], None]


class Range(TypedDict):
    """A split's place in the file."""

    name: str
    offset: int
    length: int


def read(file: BinaryIO, offset: int, length: int) -> bytes:
    if len(data := os.pread(file.fileno(), length, offset)) < length:
        raise EOFError("the file has become shorter")
    return data


def part(progress: Progress, start: float, end: float) -> Progress:
    return lambda share: progress(start + share * (end - start))
