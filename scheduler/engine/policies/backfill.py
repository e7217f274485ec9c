from collections.abc import Sequence
from dataclasses import replace

from scheduler.engine.plugins.capacity import CapacityScheduler
from scheduler.engine.policies.backfill_claim import BackfillClaim
from scheduler.engine.policies.base import Ask, Policy, QueuePass, Reasons, Stop, split_at
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import NEVER, Job, Running, Snapshot


class BackfillScheduler(Policy):
    """EASY: the first job that does not fit gets a reservation, which no later job may delay."""

    name = "BackfillScheduler"
    held_back_code = "reservation"
    reserves_ahead = True
    placer: CapacityScheduler

    def refresh(self, snapshot: Snapshot) -> None:
        super().refresh(snapshot)
        self._last_claim: BackfillClaim | None = None

    def follow(self, snapshot: Snapshot, started: object, ended: Sequence[Running]) -> None:
        if snapshot.pool.preemption or any(each.latest_end > snapshot.now for each in ended):
            self._last_claim = None

    def decide(self, queue: QueuePass) -> Stop | None:
        ledger, started = self.placer.ledger, len(queue.offers.starts)
        ledger.drop_policy_claims()
        if self.placer.promises:  # Its victims end sooner than the last reservation counted on.
            self._last_claim = None
        first = queue.start_until_blocked()
        # A job that fits was refused by a plugin, for nobody knows how long: keep nothing idle.
        while first and ledger.fits(first):
            first = queue.start_until_blocked()
        if len(queue.offers.starts) > started:
            self._last_claim = None
        if first is None:
            return None

        ledger.claims.append(claim := self._claim_for(first))
        for job in queue.candidates():
            if self._leaves_limits(job, first):
                queue.offers.offer(job)
        return Stop(first, claim.start)

    def explain(
        self, snapshot: Snapshot, jobs: Sequence[Job], stop: Stop | None, ask: Ask
    ) -> Reasons:
        reached, behind = split_at(stop, jobs)
        reasons = self.own_reasons(reached, ask)
        if stop is None:
            return reasons
        if (shortage := reasons.get(stop.job.id)) and shortage.scheduler == self.placer.name:
            reasons[stop.job.id] = self._reserved(stop, shortage)

        uses_capacity = self._held_back(stop, "the room")
        uses_limit = self._held_back(stop, "the part of a quota or an array's cap")
        for job in behind:
            reason = self.placer.refusal(job) or ask(job)
            if reason is None and not self.placer.can_place(job):
                reason = uses_capacity
            elif reason is None and not self._leaves_limits(job, stop.job):
                reason = uses_limit
            reasons[job.id] = reason
        return reasons

    def _claim_for(self, job: Job) -> BackfillClaim:
        """Return the job's reservation, which is the last one again while that still holds.

        It holds until a job ends early or starts ahead of it, or a fixed claim begins or lapses.
        """
        ledger, claim = self.placer.ledger, self._last_claim
        if not claim or claim.job is not job or claim.start <= ledger.now or ledger.fixed_claims:
            claim = BackfillClaim.earliest(ledger, job)
            self._last_claim = None if ledger.fixed_claims else claim
        return claim

    def _leaves_limits(self, job: Job, reserved: Job) -> bool:
        """Past a quota or a cap, the reserved job would be set aside and lose its reservation."""
        return all(limit.leaves_enough(job, for_job=reserved) for limit in self.limits)

    def _reserved(self, stop: Stop, shortage: Reason) -> Reason:
        return replace(
            shortage,
            scheduler=self.name,
            message=f"{shortage.message}; room is reserved for it as it comes free",
            figures={**shortage.figures, **_figures(stop)},
            topic="reserved",
        )

    def _held_back(self, stop: Stop, what: str) -> Reason:
        message = f"it would use {what} that is reserved for job {stop.job.id}"
        blockers = [stop.job.id]
        return Reason(self.name, "reservation", message, blockers, _figures(stop), what, True)


def _figures(stop: Stop) -> dict[str, float | None]:
    return {"reserved_at": None if stop.reserved_at == NEVER else stop.reserved_at}
