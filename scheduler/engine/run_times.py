"""How long a job will run, going by the jobs like it that have ended."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from scheduler.engine.snapshot import NEVER, Job

KEPT, KEPT_FOR_POOL = 12, 200
"""Only the latest runs count, since people's work changes."""
MIN_ALIKE, MIN_HISTORY = 2, 10
POOL = ()
UNKNOWN_S = 2**31 - 1
"""Longer than any limit, so that a job of which nothing is known goes last."""


class PastRun(NamedTuple):
    ran_s: float
    limit_s: int | None


class RunTimes:
    """The latest runs of each kind: by owner and name, by owner and limit, by owner, and of all."""

    def __init__(self) -> None:
        self._runs: defaultdict[Hashable, deque[PastRun]] = defaultdict(lambda: deque(maxlen=KEPT))
        self._runs[POOL] = deque(maxlen=KEPT_FOR_POOL)

    @property
    def is_enough(self) -> bool:
        return len(self._runs[POOL]) >= MIN_HISTORY

    def knows_owner_of(self, job: Job) -> bool:
        return len(self._runs.get((job.owner,), ())) >= MIN_ALIKE

    def record(self, job: Job, ran_s: float) -> None:
        """Learn of an ending. They must come in the order in which they happened."""
        for kind, _ in _kinds(job):
            self._runs[kind].append(PastRun(ran_s, job.time_limit_s))

    def alike(self, job: Job, lasted_s: float = 0) -> list[float]:
        """Return run times for a job that has lasted so long, the shortest first.

        They come from the closest kind of which enough jobs lasted longer, if there is one.
        """
        limit_s = job.time_limit_s or NEVER
        for kind, is_same_work in _kinds(job):
            runs = self._runs.get(kind, ())
            times = (run.ran_s if is_same_work else _scaled(run, job.time_limit_s) for run in runs)
            if len(longer := [min(t, limit_s) for t in times if t > lasted_s]) >= MIN_ALIKE:
                return sorted(longer)
        return []

    def expected_s(self, job: Job) -> int:
        """Return the geometric mean of the runs like it, which one long run cannot dominate.

        A newcomer is taken at their word, which is the limit.
        """
        limit_s = job.time_limit_s or UNKNOWN_S
        if not self.knows_owner_of(job) or not (times := self.alike(job)):
            return limit_s
        # Rounded, so that the jobs of a long queue fall into few classes.
        return min(math.ceil(float(f"{statistics.geometric_mean(times):.2g}")), limit_s)

    def candidates(self, job: Job, lasted_s: float = 0) -> list[float]:
        """Return equally likely run times, also for a job that has outlasted all that is known."""
        # Without a limit, such a job is taken to be about half done.
        left_s = max(job.time_limit_s - lasted_s, 0) if job.time_limit_s else 2 * lasted_s
        return self.alike(job, lasted_s) or [lasted_s + n * left_s for n in (0.1, 0.5, 0.9)]


def _kinds(job: Job) -> Iterator[tuple[Hashable, bool]]:
    """Yield the job's kinds, the closest first, and whether each stands for the same work."""
    if job.name:
        yield (job.owner, "name", job.name), True
    yield (job.owner, "limit", job.time_limit_s), True
    yield (job.owner,), False
    yield POOL, False


def _scaled(run: PastRun, limit_s: int | None) -> float:
    """Other work tells only what share of its limit a job tends to use."""
    return run.ran_s * limit_s / run.limit_s if limit_s and run.limit_s else run.ran_s
