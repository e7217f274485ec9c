"""The unfinished jobs that name a dataset. The scheduler is above this app, and hands them in."""

from collections import Counter
from collections.abc import Callable

JobCounter = Callable[[str], Counter[int | None]]
"""Counts the unfinished jobs that name a dataset, by their owner's id."""

_counters: list[JobCounter] = []


def register(counter: JobCounter) -> None:
    _counters.append(counter)


def jobs_by_owner(name: str) -> Counter[int | None]:
    return sum((counter(name) for counter in _counters), Counter())
