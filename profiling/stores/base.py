from typing import Protocol

from profiling.series.schema import TASK, Batch, JobKey
from profiling.series.tracks import Track

DAY_S = 86_400


class Unavailable(Exception):
    """The store cannot be used now. The same call may work later."""


class Store(Protocol):
    """Where samples are kept. tests/profiling/test_stores.py is the contract."""

    def write(self, batch: Batch) -> dict[JobKey, str]:
        """The last value for a series, second and field wins.

        Returns the cause for each job of which something was refused for good.
        """

    def read(self, job: JobKey, start: int, end: int, measurement: str = TASK) -> list[Track]:
        """From `start` up to, but without, `end`. One track for each step, host and task."""

    def expire(self) -> None:
        """See to it that samples go when they are older than the store was told to keep them."""
