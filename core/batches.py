from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def batches(items: Iterable[T], size: int = 10_000) -> Iterator[list[T]]:
    """Yield lists that are short enough for an IN clause: SQLite takes 32,766 parameters."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
