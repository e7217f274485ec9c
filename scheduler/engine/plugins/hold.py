from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Snapshot


class HoldScheduler:
    """Sets a held job aside."""

    name = "HoldScheduler"
    held = Reason(name, "held", "held until its owner or an admin releases it")

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        return self.held if job.held else None
