from collections.abc import Sequence
from dataclasses import replace

from core.words import duration
from scheduler.engine.policies.backfill import BackfillScheduler
from scheduler.engine.policies.base import Ask, Reasons, Stop, split_at
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Snapshot


class ShortFirstScheduler(BackfillScheduler):
    """Backfill, on a queue whose tiers are in order of expected run time. `order` has the key.

    Only the order rests on what is expected. A reservation still rests on limits.
    """

    orders_by_run_time = True

    def explain(
        self, snapshot: Snapshot, jobs: Sequence[Job], stop: Stop | None, ask: Ask
    ) -> Reasons:
        reasons, (_, behind) = super().explain(snapshot, jobs, stop, ask), split_at(stop, jobs)
        guard = duration(snapshot.pool.guard_s)
        passed = (
            f"; jobs that are expected to be shorter go ahead of one that has waited under {guard}"
        )
        extended: dict[int, tuple[Reason, Reason]] = {}  # Jobs that share a reason go on doing so.
        for job in behind:
            if (reason := reasons[job.id]) and reason.scheduler in (self.name, self.placer.name):
                if id(reason) not in extended:
                    extended[id(reason)] = reason, replace(reason, message=reason.message + passed)
                reasons[job.id] = extended[id(reason)][1]
        return reasons
