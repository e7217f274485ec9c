from typing import Protocol

from profiling.series.schema import TASK, Batch, JobKey
from profiling.series.tracks import Track

DAY_S = 86_400


class Unavailable(Exception):
    """The store cannot be used now. The same call may work later."""


class Store(Protocol):
    """Where samples are kept. tests/profiling/test_stores.py is the contract."""

    def write(self, batch: Batch) -> dict[JobKey, str]:
        """Store samples. The last value for a series, second and field wins.

        Returns the cause for each job that had samples permanently refused.
        """

    def read(self, job: JobKey, start: int, end: int, measurement: str = TASK) -> list[Track]:
        """Return a track for each step, host and task, with `start` <= time < `end`."""

    def expire(self) -> None:
        """Apply the retention period, so that older samples are deleted."""
