"""The forecasts that a replay's jobs would have got, from only what was known as each arrived."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from scheduler.engine.forecast import forecast
from scheduler.engine.likely import Calibration, Outcome, Waits, drawn_waits
from scheduler.engine.policies import PoolChain
from scheduler.engine.run_times import RunTimes
from scheduler.engine.simulation import Simulation
from scheduler.engine.snapshot import Job


class ArrivalForecast(NamedTuple):
    """Times on the workload's clock. The last three need some history."""

    expected: float | None = None
    likely: float | None = None
    early: float | None = None
    late: float | None = None


class Forecaster:
    """Watches a replay, and makes a forecast for every so many of the jobs that have to wait."""

    def __init__(self, new_chain: Callable[[], PoolChain], every: int) -> None:
        self.forecasts: dict[int, ArrivalForecast] = {}
        self._new_chain, self._every, self._waiting_arrivals = new_chain, every, 0
        self._pending: dict[int, tuple[float, Waits]] = {}
        self._outcomes: list[Outcome] = []

    def note_arrival(self, replayed: Simulation, history: RunTimes, job: Job) -> None:
        if job.id in replayed.starts:
            return
        self._waiting_arrivals += 1
        if self._waiting_arrivals % self._every == 0:
            self._note_starts(replayed)
            self.forecasts[job.id] = self._forecast(replayed, history, job.id)

    def _note_starts(self, replayed: Simulation) -> None:
        for job_id in [n for n in self._pending if n in replayed.starts]:
            made_at, drawn = self._pending.pop(job_id)
            self._outcomes.append(
                Outcome(drawn, (replayed.starts[job_id].started_at or 0) - made_at)
            )

    def _forecast(self, replayed: Simulation, history: RunTimes, job_id: int) -> ArrivalForecast:
        # A snapshot has no run times, so nothing of the future can get in.
        seen, now = replayed.snapshot(), replayed.now
        seen = replace(seen, running=[*seen.running], queue=[*seen.queue], awaited={})
        simulation = Simulation(self._new_chain(), seen)
        expected = forecast(simulation, [job_id]).starts.get(job_id)
        if (drawn := drawn_waits(simulation, [job_id], history).get(job_id)) is None:
            return ArrivalForecast(expected)
        self._pending[job_id] = now, drawn
        waits = Calibration.of(self._outcomes).applied_to(drawn)
        return ArrivalForecast(expected, now + waits.likely, now + waits.early, now + waits.late)
