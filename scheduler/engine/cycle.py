"""One cycle over one pool: which jobs start, and why each of the others waits."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from scheduler.engine.chain import Chain, PluginError
from scheduler.engine.policies import PoolChain
from scheduler.engine.protocol import Aside, Reason, Reservation
from scheduler.engine.snapshot import Job, Placement, Request, Snapshot

log = logging.getLogger(__name__)

Reserved = dict[int, Reservation]


@dataclass(frozen=True, slots=True)
class Decisions:
    """Every queued job is in `starts` or in `waits`, by its id."""

    starts: dict[int, Sequence[Placement]] = field(default_factory=dict)
    waits: dict[int, Reason] = field(default_factory=dict)
    error: str = ""
    """What ended the cycle early, if anything did."""


def run_cycle(chain: Chain, snapshot: Snapshot) -> Decisions:
    reserved: Reserved = {}
    cycle = _Cycle(chain, snapshot, reserved)
    try:
        chain.refresh(snapshot)
        if isinstance(chain, PoolChain):
            # Each start would outdate the reasons so far, so none is worded until all are made.
            line = chain.policy.in_turn(snapshot, snapshot.queue)
            requests = {job.request for job in snapshot.queue}
            start_what_can(chain, replace(snapshot, explain=False), line, requests, reserved)
        cycle.make_passes()
    except PluginError as error:
        return cycle.abandon(error)
    return Decisions({job_id: made.placements for job_id, made in reserved.items()}, cycle.waits)


def start_what_can(
    chain: PoolChain,
    snapshot: Snapshot,
    line: Iterable[Job],
    requests: Collection[Request],
    reserved: Reserved,
) -> None:
    """The deciding half of a cycle, which is all that a simulation needs."""
    cycle = _Cycle(chain, snapshot, reserved)
    if not chain.may_walk:
        cycle.make_passes()
        return
    while True:
        before = len(reserved)
        chain.policy.walk(snapshot, iter(line), requests, cycle.offer)
        # A start can clear the way: it may put the job that blocked the line over its quota.
        if len(reserved) == before:
            return


class _Cycle:
    def __init__(self, chain: Chain, snapshot: Snapshot, reserved: Reserved) -> None:
        self.chain = chain
        self.snapshot = snapshot
        self.reserved = reserved
        self.waits: dict[int, Reason] = {}
        self.errors: dict[str, Reason] = {}
        self.failed: set[int] = set()

    def offer(self, job: Job) -> bool:
        """Returns whether the job is out of the way: started, or set aside."""
        return job.id in self.reserved or not self.prefilter(job) or self.reserve(job)

    def make_passes(self) -> None:
        queue, reserved = self.snapshot.queue, self.reserved
        waiting = [job for job in queue if job.id not in reserved and self.prefilter(job)]
        # The last pass changes nothing, so its reasons are current.
        while gone := self.make_a_pass(waiting):
            waiting = [job for job in waiting if job.id not in gone]

    def prefilter(self, job: Job) -> bool:
        try:
            reason = self.chain.prefilter(self.snapshot, job)
        except PluginError as error:
            reason = self.explain(error, f"job {job.id} was stopped")
        if reason is not None:
            self.waits[job.id] = reason
        return reason is None

    def make_a_pass(self, jobs: Sequence[Job]) -> set[int]:
        """Returns the jobs that it started or set aside."""
        survivors, reasons, next_up = self.chain.filter(self.snapshot, jobs)
        self.waits.update(reasons)
        gone: set[int] = set()
        # Filtering again for each tier would cost the length of the queue every time.
        for lot in (survivors, *next_up):
            left_the_line = [job.id for job in lot if self.reserve(job)]
            gone.update(left_the_line)
            if not lot or len(left_the_line) < len(lot):
                break
        return gone

    def reserve(self, job: Job) -> bool:
        if self.failed and job.id in self.failed:
            return False
        try:
            answer = self.chain.reserve(self.snapshot, job)
        except PluginError as error:
            self.failed.add(job.id)
            answer = self.explain(error, f"job {job.id} was stopped")
        if isinstance(answer, Reservation):
            self.reserved[job.id] = answer
            self.waits.pop(job.id, None)
            return True
        if not (answer.in_line or isinstance(answer, Aside)):
            answer = replace(answer, in_line=True)
        self.waits[job.id] = answer
        return not answer.in_line

    def abandon(self, error: PluginError) -> Decisions:
        for reservation in reversed(self.reserved.values()):
            reservation.undo()
        reason = self.explain(error, "the cycle ended")
        return Decisions(waits={job.id: reason for job in self.snapshot.queue}, error=str(error))

    def explain(self, error: PluginError, effect: str) -> Reason:
        message = str(error)
        if self.snapshot.explain:
            # One traceback per fault is enough; a broken plugin may fail for every job.
            trace = None if message in self.errors else error.cause
            log.error("%s: %s: %s", self.snapshot.pool.name, effect, message, exc_info=trace)
        figures = {"phase": error.phase, "place": error.place}
        return self.errors.setdefault(message, Reason(error.plugin, "error", message, (), figures))
