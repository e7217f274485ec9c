from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Snapshot


class PauseScheduler:
    """Sets every job aside while the pool cannot start any, as when its cluster is out of reach."""

    name = "PauseScheduler"

    def refresh(self, snapshot: Snapshot) -> None:
        self.has_nothing_to_check = not snapshot.pool.paused
        self._reason = Reason(self.name, "paused", f"its pool is paused: {snapshot.pool.paused}")

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        return self._reason
