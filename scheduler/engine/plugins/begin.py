from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Snapshot


class BeginScheduler:
    """Sets a job aside until its not-before time."""

    name = "BeginScheduler"
    early = Reason(name, "not_before", "its not-before time has not come")

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        return self.early if job.not_before and job.not_before > snapshot.now else None
