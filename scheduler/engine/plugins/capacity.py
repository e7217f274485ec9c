from collections.abc import Sequence

from scheduler.engine.ledger import Ledger
from scheduler.engine.protocol import NO_REASON, Reason, Reservation
from scheduler.engine.shortage import Shortages
from scheduler.engine.snapshot import Job, Request, Running, Snapshot


class CapacityScheduler:
    """Reserves CPUs, memory and particular GPUs, never more than there is."""

    name = "CapacityScheduler"

    def __init__(self) -> None:
        self._opening: tuple[Snapshot, Ledger] | None = None
        self._shortages: Shortages | None = None

    def refresh(self, snapshot: Snapshot) -> None:
        # The search for suggestions comes back to one snapshot dozens of times.
        if not (self._opening and self._opening[0] is snapshot):
            self._opening = snapshot, Ledger(snapshot)
        self.ledger, self._shortages = self._opening[1].copy(), None

    def follow(self, snapshot: Snapshot, started: object, ended: Sequence[Running]) -> None:
        self.ledger.now, self._shortages = snapshot.now, None
        for each in ended:
            self.ledger.give_back(each.job.id)

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | Reservation:
        if (rooms := self.ledger.place(job)) is None:
            return self.refusal(snapshot, job.request)
        placements = [room.placement(job.request) for room in rooms]
        self.ledger.take(Running(job, placements, snapshot.now))
        self._shortages = None

        def undo() -> None:
            self.ledger.give_back(job.id)
            self._shortages = None

        return Reservation(undo, placements)

    def refusal(self, snapshot: Snapshot, request: Request) -> Reason:
        if not snapshot.explain:
            return NO_REASON
        self._shortages = self._shortages or Shortages(self.ledger, self.name)
        return self._shortages.reason(request)
