from collections.abc import Iterable, Iterator, Sequence

from scheduler.engine.plugins.policy import Offer, Policy
from scheduler.engine.protocol import UNSAID, Filtered, Reason
from scheduler.engine.snapshot import Job, Request, Snapshot


class FcfsScheduler(Policy):
    """First come, first served: the first job that does not fit ends the pass."""

    name = "FcfsScheduler"
    _behind: Reason | None = None

    def filter(self, snapshot: Snapshot, jobs: Sequence[Job]) -> Filtered:
        self._behind = None
        return Filtered(self.in_turn(snapshot, jobs))

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | None:
        if self._behind:
            return self._behind
        if not self.capacity.ledger.has_room(job.request):
            self._behind = self._reason(job) if snapshot.explain else UNSAID
        return None

    def walk(
        self, snapshot: Snapshot, line: Iterator[Job], requests: Iterable[Request], offer: Offer
    ) -> None:
        self._behind = None
        for job in line:
            if not offer(job) and self._behind:
                return

    def _reason(self, first: Job) -> Reason:
        message = f"job {first.id} is ahead and has no room yet, and no job may overtake it"
        return Reason(self.name, "turn", message, [first.id], topic="turn", in_line=True)
