from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse, pairwise

from scheduler.engine.aging import effective_priority
from scheduler.engine.policies.base import Offer, Policy
from scheduler.engine.protocol import Filtered, Reason
from scheduler.engine.snapshot import Job, Request, Snapshot


class PriorityScheduler(Policy):
    """The strict policy: only the top tier passes, and each tier blocks the one below it."""

    name = "PriorityScheduler"
    held_back_code = "priority"

    def filter(self, snapshot: Snapshot, jobs: Sequence[Job]) -> Filtered:
        tiers = self.tiers(snapshot, jobs)
        ids = {level: [job.id for job in tier] for level, tier in tiers.items()}

        reasons: dict[int, Reason] = {}
        for above, level in pairwise(tiers):
            reason = Reason(
                self.name,
                "priority",
                f"blocked by high priority jobs, current priority: {level}",
                blocked_by=ids[above],
                figures={"priority": level, "tier_above": above},
                in_line=True,
            )
            reasons |= dict.fromkeys(ids[level], reason)
        top, *lower = list(tiers.values()) or [[]]
        return Filtered(top, reasons, next_up=lower)

    def walk(
        self, snapshot: Snapshot, line: Iterator[Job], requests: Iterable[Request], offer: Offer
    ) -> None:
        if (first := next(filterfalse(offer, self.within_limits(snapshot, line)), None)) is None:
            return
        tier = effective_priority(first, snapshot.pool, snapshot.now)
        for job in self.with_room(line, requests):
            if effective_priority(job, snapshot.pool, snapshot.now) < tier:
                return
            offer(job)
