from collections import Counter
from collections.abc import Sequence
from itertools import islice

from scheduler.engine.aging import effective_priorities, effective_priority
from scheduler.engine.policies.base import Ask, Policy, QueuePass, Reasons, Stop
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Snapshot


class PriorityScheduler(Policy):
    """Strict priority: only a job of the same effective priority, its tier, may pass another."""

    name = "PriorityScheduler"
    held_back_code = "priority"

    def decide(self, queue: QueuePass) -> Stop | None:
        if (first := queue.start_until_blocked()) is None:
            return None
        pool, now = queue.offers.snapshot.pool, queue.offers.snapshot.now
        tier = effective_priority(first, pool, now)
        for job in queue.candidates(lambda job: effective_priority(job, pool, now) == tier):
            queue.offers.offer(job)
        return Stop(first)

    def explain(
        self, snapshot: Snapshot, jobs: Sequence[Job], stop: Stop | None, ask: Ask
    ) -> Reasons:
        if stop is None:
            return self.own_reasons(jobs, ask)
        stopped_at = effective_priority(stop.job, snapshot.pool, snapshot.now)
        reasons: Reasons = {}
        above, ids_above = stopped_at, [stop.job.id]
        for priority, tier in _tiers(snapshot, jobs).items():
            ids = [job.id for job in tier]
            if priority >= stopped_at:
                reasons |= self.own_reasons(tier, ask)
            else:
                reasons |= dict.fromkeys(ids, self._behind(priority, above, ids_above))
            above, ids_above = priority, ids
        return reasons

    def _behind(self, priority: int, above: int, ids_above: Sequence[int]) -> Reason:
        message = f"blocked by high priority jobs, current priority: {priority}"
        figures = {"priority": priority, "tier_above": above}
        return Reason(self.name, "priority", message, ids_above, figures, in_line=True)


def is_behind_a_tier(scheduler: str, code: str) -> bool:
    """Return whether such a reason's blockers are all the jobs in line at its `tier_above`."""
    return (scheduler, code) == (PriorityScheduler.name, "priority")


def _tiers(snapshot: Snapshot, jobs: Sequence[Job]) -> dict[int, list[Job]]:
    """Cut jobs that are in order into runs of one effective priority."""
    sizes, rest = Counter(effective_priorities(jobs, snapshot.pool, snapshot.now)), iter(jobs)
    return {priority: list(islice(rest, size)) for priority, size in sizes.items()}
