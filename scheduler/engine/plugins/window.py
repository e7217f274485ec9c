from collections.abc import Sequence

from core.words import counted
from scheduler.engine.protocol import Reason, Reservation
from scheduler.engine.snapshot import Job, Snapshot


class WindowScheduler:
    """Lets only so many jobs wait in an outside system. The others keep our order, and age."""

    name = "WindowScheduler"

    def __init__(self, system: str, size: int, waiting: Sequence[int]) -> None:
        self.system, self.size, self._already = system, size, waiting

    def refresh(self, snapshot: Snapshot) -> None:
        self._waiting = list(self._already)
        self._full: Reason | None = None

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | Reservation:
        if len(self._waiting) < self.size:
            self._waiting.append(job.id)
            return Reservation(self._waiting.pop)
        self._full = self._full or self._refusal()
        return self._full

    def _refusal(self) -> Reason:
        if not self.size:
            return Reason(self.name, "window", "its pool has been made read-only")
        most = counted(self.size, "job")
        message = f"the pool keeps at most {most} waiting in {self.system}, and is at that"
        figures = {"max_pending": self.size}
        return Reason(self.name, "window", message, list(self._waiting), figures, in_line=True)
