from collections.abc import Callable
from typing import TypedDict

TRUNCATED = "it was cut short while it was being read"

Progress = Callable[[float], None]


class SplitRange(TypedDict):
    """A split's name, and its range of tokens through the dataset's files."""

    name: str
    offset: int
    length: int


def sub_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback that maps one phase's progress, from 0 to 1, onto `start` to `end`."""
    return lambda share: progress(start + share * (end - start))
