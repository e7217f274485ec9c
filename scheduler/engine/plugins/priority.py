from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from scheduler.engine.aging import effective_priority
from scheduler.engine.protocol import Filtered, Reason
from scheduler.engine.snapshot import Job, Snapshot


class PriorityScheduler:
    """The strict policy: only the top tier passes, and each tier blocks the one below it."""

    name = "PriorityScheduler"

    def filter(self, snapshot: Snapshot, jobs: Sequence[Job]) -> Filtered:
        tiers: defaultdict[int, list[Job]] = defaultdict(list)
        for job in jobs:
            tiers[effective_priority(job, snapshot.pool, snapshot.now)].append(job)
        levels = sorted(tiers, reverse=True)

        reasons: dict[int, Reason] = {}
        for above, level in pairwise(levels):
            reason = Reason(
                self.name,
                "priority",
                f"blocked by high priority jobs, current priority: {level}",
                blocked_by=[job.id for job in tiers[above]],
                figures={"priority": level, "tier_above": above},
                in_line=True,
            )
            reasons.update((job.id, reason) for job in tiers[level])
        top, *lower = [tiers[level] for level in levels] or [[]]
        return Filtered(top, reasons, next_up=lower)
