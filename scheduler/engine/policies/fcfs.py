from collections.abc import Iterable, Iterator, Sequence

from scheduler.engine.policies.base import Offer, Policy
from scheduler.engine.protocol import NO_REASON, Filtered, Reason
from scheduler.engine.snapshot import Job, Request, Snapshot


class FcfsScheduler(Policy):
    """First come, first served: the first job that does not fit ends the pass."""

    name = "FcfsScheduler"
    held_back_code = "turn"
    _first: Job | None = None
    _behind = NO_REASON

    def refresh(self, snapshot: Snapshot) -> None:
        self._first = None

    def filter(self, snapshot: Snapshot, jobs: Sequence[Job]) -> Filtered:
        line, first, self._first = self.in_turn(snapshot, jobs), self._first, None
        if not (snapshot.explain and first and first in line):
            return Filtered(line)
        # It had no room in the pass before, so those behind it can be told in bulk.
        cut = line.index(first) + 1
        return Filtered(line[:cut], dict.fromkeys([j.id for j in line[cut:]], self._reason(first)))

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | None:
        if self._first:
            return self._behind
        if not self.capacity.ledger.has_capacity(job.request):
            self._first = job
            self._behind = self._reason(job) if snapshot.explain else NO_REASON
        return None

    def walk(
        self, snapshot: Snapshot, line: Iterator[Job], requests: Iterable[Request], offer: Offer
    ) -> None:
        self._first = None
        for job in self.within_limits(snapshot, line):
            if not offer(job) and self._first:
                return

    def _reason(self, first: Job) -> Reason:
        message = f"job {first.id} is ahead and has no room yet, and no job may overtake it"
        return Reason(self.name, "turn", message, [first.id], topic="turn", in_line=True)
