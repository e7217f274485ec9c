from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from core.words import listed, moment
from scheduler.engine.ledger import Ledger
from scheduler.engine.occupancy import Occupancy
from scheduler.engine.preemption import Preemption, Preemptor, preemptible_at
from scheduler.engine.protocol import NO_REASON, Reason, Reservation
from scheduler.engine.shortage import ShortageReasons
from scheduler.engine.snapshot import Job, Placement, Promise, Request, Running, Snapshot

PREEMPTION = "PreemptionScheduler"
"""The name under which the reasons about preemption are given."""


class CapacityScheduler:
    """Reserves CPUs, memory and particular GPUs, never more than there is.

    Where the pool allows it, a job that does not fit is promised those of the jobs that it
    preempts. The chain takes that for a start, so quotas and site plugins keep its share too.
    """

    name = "CapacityScheduler"

    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None

    def refresh(self, snapshot: Snapshot) -> None:
        if self._snapshot is None or snapshot.nodes is not self._snapshot.nodes:
            self._initial_ledger, self._occupancy = Ledger(snapshot), Occupancy()
        elif snapshot is not self._snapshot:  # The search for suggestions comes back to one.
            self._initial_ledger.move_on_to(snapshot)
        self._snapshot, self.ledger = snapshot, self._initial_ledger.copy()
        self._begin_cycle(snapshot)

    def follow(self, snapshot: Snapshot, started: object, ended: Sequence[Running]) -> None:
        self.ledger.now = snapshot.now
        for each in ended:
            self.ledger.release(each.job.id)
        if self.ledger.fixed_claims or snapshot.claims:
            self.ledger.set_fixed_claims(snapshot.claims)
        self._begin_cycle(snapshot)

    def _begin_cycle(self, snapshot: Snapshot) -> None:
        self.promises: dict[int, Promise] = {}
        """The jobs with a reservation that cannot start until others have stopped."""
        self.victims: dict[int, int] = {}
        """The jobs to stop, each with the one for which it must."""
        self._current = snapshot
        self._reasons: ShortageReasons | None = None
        self._preemptor = Preemptor(self.ledger, snapshot) if snapshot.pool.preemption else None

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | Reservation:
        if job.promise and self.ledger.can_keep(job, job.promise):
            if self.ledger.is_clear(job, job.promise):
                return self._allocate(job, job.promise.placements)
            return self._keep(job, job.promise)
        if (nodes := self.ledger.place(job)) is not None:
            return self._allocate(job, [free.placement(job.request) for free in nodes])
        if self._preemptor and (preemption := self._preemptor.plan(job)):
            return self._preempt(job, preemption)
        return (self.refusal(job) if snapshot.explain else None) or NO_REASON

    def has_capacity(self, request: Request) -> bool:
        could_preempt = self._preemptor is not None and self._preemptor.has_victims
        return could_preempt or self.ledger.has_capacity(request)

    def can_place(self, job: Job) -> bool:
        if self.ledger.place(job) is not None:
            return True
        return bool(self._preemptor and self._preemptor.plan(job))

    def refusal(self, job: Job) -> Reason | None:
        if self._reasons is None:
            self._reasons = ShortageReasons(self.ledger, self._occupancy, self.name)
        return self._reasons.reason(job)

    def promise_reason(self, promise: Promise) -> Reason:
        running = self.ledger.running
        left = [n for n in promise.waits_for if n in running and running[n].stop_by is not None]
        names = listed([f"job {job_id}" for job_id in left]) or "other jobs"
        message = (
            f"its place is kept, and it waits for {names} to stop, until "
            f"{moment(promise.by)} at the latest"
        )
        figures = {"starts_by": promise.by}
        return Reason(PREEMPTION, "preempting", message, left, figures, in_line=True)

    def with_coming_preemption(self, job: Job, reason: Reason) -> Reason:
        """Add to a shortage that the job only waits for its victims to have run long enough."""
        if not (self._preemptor and self._preemptor.has_victims and reason.code == "resources"):
            return reason
        ledger, pool, now = self.ledger.copy(), self._current.pool, self._current.now
        later = Preemptor(ledger, self._current, at=now + max(pool.preempt_min_runtime_s, 1))
        victims = found.victims if (found := later.plan(job)) else ()
        at = max((preemptible_at(ledger.running[n], pool) for n in victims), default=now)
        if at <= now:
            return reason
        names = listed([f"job {job_id}" for job_id in victims])
        message = f"{reason.message}; from {moment(at)} it may preempt {names}"
        return replace(reason, message=message, figures={**reason.figures, "preempts_at": at})

    def _preempt(self, job: Job, preemption: Preemption) -> Reservation:
        """Undoing this gives up the promise. Its victims have been told, and stop all the same."""
        for job_id in preemption.victims:
            self.victims[job_id] = job.id
            self._note_change(self.ledger.stop(job_id, by=preemption.promise.by))
        return self._keep(job, preemption.promise)

    def _keep(self, job: Job, promise: Promise) -> Reservation:
        self.promises[job.id] = promise
        self.ledger.keep(Running(job._replace(promise=promise), promise.placements, promise.by))
        self._note_change(promise.placements)
        return Reservation(partial(self._release, job.id), promise.placements)

    def _allocate(self, job: Job, placements: Sequence[Placement]) -> Reservation:
        job = job._replace(promise=None) if job.promise else job
        self.ledger.allocate(Running(job, placements, self.ledger.now))
        self._note_change(placements)
        return Reservation(partial(self._release, job.id), placements)

    def _release(self, job_id: int) -> None:
        self._note_change(self.ledger.running[job_id].placements)
        self.ledger.release(job_id)

    def _note_change(self, placements: Sequence[Placement]) -> None:
        self._reasons = None
        if self._preemptor:
            self._preemptor.note_change([each.node for each in placements])
