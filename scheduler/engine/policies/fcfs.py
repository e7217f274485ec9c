from collections.abc import Sequence

from scheduler.engine.policies.base import Ask, Policy, QueuePass, Reasons, Stop, split_at
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Snapshot


class FcfsScheduler(Policy):
    """First come, first served: nobody passes a job that has to wait."""

    name = "FcfsScheduler"
    held_back_code = "turn"

    def decide(self, queue: QueuePass) -> Stop | None:
        first = queue.start_until_blocked()
        return None if first is None else Stop(first)

    def explain(
        self, snapshot: Snapshot, jobs: Sequence[Job], stop: Stop | None, ask: Ask
    ) -> Reasons:
        reached, behind = split_at(stop, jobs)
        reasons = self.own_reasons(reached, ask)
        if stop and behind:
            reasons |= dict.fromkeys([job.id for job in behind], self._behind(stop.job))
        return reasons

    def _behind(self, first: Job) -> Reason:
        problem = "cannot start" if self.placer.can_place(first) else "has no room"
        message = f"job {first.id} is ahead and {problem} yet, and no job may overtake it"
        return Reason(self.name, "turn", message, [first.id], topic="turn", in_line=True)
