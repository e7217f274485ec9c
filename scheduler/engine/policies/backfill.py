from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from scheduler.engine.policies.backfill_claim import BackfillClaim
from scheduler.engine.policies.base import Offer, Policy
from scheduler.engine.protocol import NO_REASON, Filtered, Reason
from scheduler.engine.snapshot import NEVER, Job, Request, Running, Snapshot


class BackfillScheduler(Policy):
    """EASY: the first job that does not fit gets a reservation, which no later job may delay."""

    name = "BackfillScheduler"
    held_back_code = "reservation"

    def refresh(self, snapshot: Snapshot) -> None:
        self._last: BackfillClaim | None = None
        self._held_back: dict[str, Reason] = {}

    def follow(self, snapshot: Snapshot, started: object, ended: Sequence[Running]) -> None:
        if any(each.latest_end > snapshot.now for each in ended):
            self._last = None

    def filter(self, snapshot: Snapshot, jobs: Sequence[Job]) -> Filtered:
        ledger, line = self.capacity.ledger, self.in_turn(snapshot, jobs)
        booked, ledger.claim = self._last if ledger.claim else None, None
        if not (snapshot.explain and booked and booked.job in line):
            return Filtered(line)
        # Behind the booked job, those without room can be told so in bulk.
        cut = line.index(booked.job) + 1
        requests = {job.request: None for job in line[cut - 1 :]}
        refusals = {
            r: self.capacity.refusal(snapshot, r) for r in requests if not ledger.has_capacity(r)
        }
        reasons = {job.id: reason for job in line[cut:] if (reason := refusals.get(job.request))}
        return Filtered([job for job in line if job.id not in reasons], reasons)

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | None:
        ledger = self.capacity.ledger
        if not ledger.has_capacity(job.request):
            return (
                self.capacity.refusal(snapshot, job.request)
                if ledger.claim
                else self._book(snapshot, job)
            )
        if not (ledger.claim and self._last):
            self._last = None
            return None
        if ledger.place(job) is None:
            return self._hold_back(snapshot, self._last, "the room")
        # The limits have counted this job by now. Past one, the booked job would lose its place.
        if not all(limit.allows(self._last.job) for limit in self.limits):
            return self._hold_back(snapshot, self._last, "the part of a quota or an array's cap")
        return None

    def walk(
        self, snapshot: Snapshot, line: Iterator[Job], requests: Iterable[Request], offer: Offer
    ) -> None:
        ledger = self.capacity.ledger
        ledger.claim = None
        for job in self.within_limits(snapshot, line):
            if not offer(job) and ledger.claim:
                break
        for job in self.within_limits(snapshot, self.with_room(line, requests)):
            if ledger.place(job):
                offer(job)

    def _book(self, snapshot: Snapshot, job: Job) -> Reason:
        # Until a job ends early or starts unbooked, working it out again would give the same.
        if not (self._last and self._last.job is job and self._last.at > snapshot.now):
            self._last = BackfillClaim.earliest(self.capacity.ledger, job)
        self.capacity.ledger.claim, at = self._last, self._last.at
        if not snapshot.explain:
            return NO_REASON
        self._held_back = {}
        shortage = self.capacity.refusal(snapshot, job.request)
        return replace(
            shortage,
            scheduler=self.name,
            message=f"{shortage.message}; room is reserved for it as it comes free",
            figures={**shortage.figures, "reserved_at": None if at == NEVER else at},
            topic="reserved",
        )

    def _hold_back(self, snapshot: Snapshot, booking: BackfillClaim, what: str) -> Reason:
        if not snapshot.explain:
            return NO_REASON
        if what not in self._held_back:
            message = f"it would use {what} that is reserved for job {booking.job.id}"
            figures = {"reserved_at": None if booking.at == NEVER else booking.at}
            self._held_back[what] = Reason(
                self.name, "reservation", message, [booking.job.id], figures, what, in_line=True
            )
        return self._held_back[what]
