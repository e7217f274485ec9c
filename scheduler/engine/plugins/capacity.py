from collections.abc import Sequence

from scheduler.engine.ledger import Ledger
from scheduler.engine.occupancy import Occupancy
from scheduler.engine.protocol import NO_REASON, Reason, Reservation
from scheduler.engine.shortage import ShortageReasons
from scheduler.engine.snapshot import Job, Request, Running, Snapshot


class CapacityScheduler:
    """Reserves CPUs, memory and particular GPUs, never more than there is."""

    name = "CapacityScheduler"

    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None
        self._reasons: ShortageReasons | None = None

    def refresh(self, snapshot: Snapshot) -> None:
        if self._snapshot is None or snapshot.nodes is not self._snapshot.nodes:
            self._initial_ledger, self._occupancy = Ledger(snapshot), Occupancy()
        elif snapshot is not self._snapshot:  # The search for suggestions comes back to one.
            self._initial_ledger.move_on_to(snapshot)
        self._snapshot = snapshot
        self.ledger, self._reasons = self._initial_ledger.copy(), None

    def follow(self, snapshot: Snapshot, started: object, ended: Sequence[Running]) -> None:
        self.ledger.now, self._reasons = snapshot.now, None
        for each in ended:
            self.ledger.release(each.job.id)
        if self.ledger.fixed_claims:
            self.ledger.set_fixed_claims(snapshot.claims)

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | Reservation:
        if (nodes := self.ledger.place(job)) is None:
            return (self.refusal(job) if snapshot.explain else None) or NO_REASON
        placements = [free.placement(job.request) for free in nodes]
        self.ledger.allocate(Running(job, placements, snapshot.now))
        self._reasons = None

        def undo() -> None:
            self.ledger.release(job.id)
            self._reasons = None

        return Reservation(undo, placements)

    def has_capacity(self, request: Request) -> bool:
        return self.ledger.has_capacity(request)

    def can_place(self, job: Job) -> bool:
        return self.ledger.place(job) is not None

    def refusal(self, job: Job) -> Reason | None:
        if self._reasons is None:
            self._reasons = ShortageReasons(self.ledger, self._occupancy, self.name)
        return self._reasons.reason(job)
