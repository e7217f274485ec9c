from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Snapshot


class AccessScheduler:
    """Sets aside the jobs of owners who may no longer use the pool."""

    name = "AccessScheduler"

    def refresh(self, snapshot: Snapshot) -> None:
        self.has_nothing_to_check = not snapshot.barred
        reasons = {why: Reason(self.name, "access", why) for why in snapshot.barred.values()}
        self._reasons = {owner: reasons[why] for owner, why in snapshot.barred.items()}

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        return self._reasons.get(job.owner)
