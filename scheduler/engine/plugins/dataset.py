from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Snapshot


class DatasetScheduler:
    """Sets a job aside while its dataset is unchecked, failing or changed."""

    name = "DatasetScheduler"

    def __init__(self) -> None:
        self._reasons: dict[str, Reason] = {}

    def refresh(self, snapshot: Snapshot) -> None:
        self.has_nothing_to_check = not snapshot.dataset_problems
        self._reasons = {
            name: Reason(
                self.name, "dataset", f"its dataset {name} {problem}", figures={"dataset": name}
            )
            for name, problem in snapshot.dataset_problems.items()
        }

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        return self._reasons.get(job.dataset)
