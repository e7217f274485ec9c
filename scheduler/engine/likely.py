"""When each waiting job is likely to start, if jobs run as long as those like them have."""

import random
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from scheduler.engine.forecast import IsTimeUp, forecast
from scheduler.engine.run_times import RunTimes
from scheduler.engine.simulation import Simulation
from scheduler.engine.snapshot import Snapshot

DRAWS = 9
MIN_OUTCOMES, MAX_OUTCOMES = 19, 500
SLACK_S = 10
"""Added to both waits of a ratio, so that a second or two more is no large error."""


class Waits(NamedTuple):
    """The 10th, 50th and 90th percentiles of a job's wait, in seconds from its forecast."""

    early: float
    likely: float
    late: float


def drawn_waits(
    simulation: Simulation,
    wanted: Collection[int],
    history: RunTimes,
    is_time_up: IsTimeUp = lambda: False,
) -> dict[int, Waits]:
    """Run the pool forward on several draws of run times. A job must start in each of them."""
    now, waits = simulation.initial.now, defaultdict[int, list[float]](list)
    for run_times in _draws(simulation.initial, history) if history.is_enough else ():
        simulation.rewind(run_times)
        starts = forecast(simulation, wanted, is_time_up).starts
        for job_id in starts.keys() & wanted:
            waits[job_id].append(starts[job_id] - now)
    return {
        job_id: Waits(min(found), statistics.median(found), max(found))
        for job_id, found in waits.items()
        if len(found) == DRAWS
    }


def _draws(snapshot: Snapshot, history: RunTimes) -> Iterator[dict[int, float]]:
    """Yield a run time for each job, DRAWS times. Each job's draws span its candidates evenly."""
    now = snapshot.now
    candidates = {job.id: history.candidates(job) for job in snapshot.queue}
    for each in snapshot.running:
        lasted_s = 0 if each.started_at is None else now - each.started_at
        candidates[each.job.id] = history.candidates(each.job, lasted_s)
    for draw in range(DRAWS):
        yield {n: times[int(_shares(n)[draw] * len(times))] for n, times in candidates.items()}


@lru_cache(maxsize=50_000)
def _shares(job_id: int) -> list[float]:
    """Seeded by the job, so that a forecast does not jump about as other jobs come and go."""
    return random.Random(job_id).sample([(n + 0.5) / DRAWS for n in range(DRAWS)], DRAWS)


class Outcome(NamedTuple):
    drawn: Waits
    waited_s: float


class Calibration(NamedTuple):
    """What to multiply the drawn range by, so that it would have held 80% of past starts.

    The draws know nothing of jobs that have yet to arrive, nor of work that is unlike the past.
    """

    early: float = 1
    late: float = 1

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        """Learn from the latest of the outcomes, which come oldest first."""
        if len(latest := outcomes[-MAX_OUTCOMES:]) < MIN_OUTCOMES:
            return cls()
        to_early = ((each.waited_s + SLACK_S) / (each.drawn.early + SLACK_S) for each in latest)
        to_late = ((each.waited_s + SLACK_S) / (each.drawn.late + SLACK_S) for each in latest)
        return cls(statistics.quantiles(to_early, n=10)[0], statistics.quantiles(to_late, n=10)[-1])

    def applied_to(self, drawn: Waits) -> Waits:
        early = (drawn.early + SLACK_S) * self.early - SLACK_S
        late = (drawn.late + SLACK_S) * self.late - SLACK_S
        return Waits(min(max(early, 0), drawn.likely), drawn.likely, max(late, drawn.likely))
