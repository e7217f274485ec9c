"""One cycle over one pool: which jobs start, and why each of the others waits."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scheduler.engine.chain import Chain, PluginError
from scheduler.engine.protocol import Reason, Reservation
from scheduler.engine.snapshot import Job, Placement, Snapshot

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Decisions:
    """Every queued job is in `starts` or in `waits`, by its id."""

    starts: dict[int, Sequence[Placement]] = field(default_factory=dict)
    waits: dict[int, Reason] = field(default_factory=dict)
    error: str = ""
    """What ended the cycle early, if anything did."""


def run_cycle(chain: Chain, snapshot: Snapshot) -> Decisions:
    return _Cycle(chain, snapshot).run()


class _Cycle:
    def __init__(self, chain: Chain, snapshot: Snapshot) -> None:
        self.chain = chain
        self.snapshot = snapshot
        self.reserved: dict[int, Reservation] = {}
        self.waits: dict[int, Reason] = {}
        self.errors: dict[str, Reason] = {}
        self.failed: set[int] = set()

    def run(self) -> Decisions:
        try:
            self.chain.refresh(self.snapshot)
            waiting = [job for job in self.snapshot.queue if self.prefilter(job)]
            # A start outdates the reasons given so far, so the last pass starts nothing.
            while self.make_a_pass(waiting):
                waiting = [job for job in waiting if job.id not in self.reserved]
        except PluginError as error:
            return self.abandon(error)
        starts = {job_id: made.placements for job_id, made in self.reserved.items()}
        return Decisions(starts, self.waits)

    def prefilter(self, job: Job) -> bool:
        try:
            reason = self.chain.prefilter(self.snapshot, job)
        except PluginError as error:
            reason = self.explain(error, f"job {job.id} was stopped")
        if reason is not None:
            self.waits[job.id] = reason
        return reason is None

    def make_a_pass(self, jobs: Sequence[Job]) -> bool:
        """Returns whether anything started."""
        before = len(self.reserved)
        survivors, reasons, next_up = self.chain.filter(self.snapshot, jobs)
        self.waits.update(reasons)
        # Filtering again for each tier would cost the length of the queue every time.
        for lot in (survivors, *next_up):
            for job in lot:
                if job.id not in self.failed:
                    self.reserve(job)
            if not lot or any(job.id not in self.reserved for job in lot):
                break
        return len(self.reserved) > before

    def reserve(self, job: Job) -> None:
        try:
            answer = self.chain.reserve(self.snapshot, job)
        except PluginError as error:
            self.failed.add(job.id)
            answer = self.explain(error, f"job {job.id} was stopped")
        if isinstance(answer, Reservation):
            self.reserved[job.id] = answer
            self.waits.pop(job.id, None)
        else:
            self.waits[job.id] = answer if answer.in_line else replace(answer, in_line=True)

    def abandon(self, error: PluginError) -> Decisions:
        for reservation in reversed(self.reserved.values()):
            reservation.undo()
        reason = self.explain(error, "the cycle ended")
        return Decisions(waits={job.id: reason for job in self.snapshot.queue}, error=str(error))

    def explain(self, error: PluginError, effect: str) -> Reason:
        message = str(error)
        # One traceback per fault is enough; a broken plugin may fail for every job.
        trace = None if message in self.errors else error.cause
        log.error("%s: %s: %s", self.snapshot.pool.name, effect, message, exc_info=trace)
        figures = {"phase": error.phase, "place": error.place}
        return self.errors.setdefault(message, Reason(error.plugin, "error", message, (), figures))
