"""When one job would start if it asked for something else."""

from scheduler.engine.forecast import IsTimeUp
from scheduler.engine.simulation import Simulation
from scheduler.engine.snapshot import NEVER, Job

MINUTE = 60


class TimeIsUp(Exception):
    """The time allowed for the trials has run out."""


class Trials:
    """Tries variants of a job in a simulation, which is rewound for each.

    `is_cut` says that the simulation lacks some jobs ahead of it, so only a start at once is sure.
    """

    def __init__(
        self, simulation: Simulation, is_time_up: IsTimeUp = lambda: False, *, is_cut: bool = False
    ) -> None:
        self.simulation, self.is_time_up, self.is_cut = simulation, is_time_up, is_cut
        self.now = simulation.initial.now

    def start_of(self, job: Job, by: float) -> float:
        """Return when the job would start, or NEVER if that is after `by`.

        People take time to act, so this is the later of changing it now and in a minute.
        """
        by = self.now if self.is_cut else by
        if (if_now := self._start_of(job, self.now, by)) > by:
            return NEVER
        soon = self.now + MINUTE
        if_soon = self._start_of(job, soon, max(by, soon))
        if if_now == self.now and if_soon <= soon:
            return self.now
        return worse if (worse := max(if_now, if_soon)) <= by else NEVER

    def _start_of(self, job: Job, changed_at: float, by: float) -> float:
        simulation = self.simulation
        simulation.rewind()
        if changed_at > self.now:
            simulation.cycle(self.now)
            self._run(job, changed_at)
        if job.id not in simulation.starts:
            simulation.submit(job)
            simulation.cycle(changed_at)
            self._run(job, by)
        started = simulation.starts.get(job.id)
        return NEVER if started is None else started.started_at or 0

    def _run(self, job: Job, until: float) -> None:
        while job.id not in self.simulation.starts:
            if self.is_time_up():
                raise TimeIsUp
            if not self.simulation.step(until):
                return
