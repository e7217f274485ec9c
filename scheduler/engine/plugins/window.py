from collections.abc import Sequence

from core.words import counted
from scheduler.engine.protocol import NO_REASON, Reason, Reservation
from scheduler.engine.snapshot import Job, Request, Snapshot


class WindowScheduler:
    """Lets only so many jobs wait in an outside system. The others keep our order, and age."""

    name = "WindowScheduler"

    def __init__(self, system: str, size: int, waiting: Sequence[int]) -> None:
        self.system, self.size, self._handed_over = system, size, waiting

    def refresh(self, snapshot: Snapshot) -> None:
        self._waiting = list(self._handed_over)
        self._full: Reason | None = None

    def reserve(self, snapshot: Snapshot, job: Job) -> Reason | Reservation:
        if not self.can_place(job):
            return NO_REASON
        self._waiting.append(job.id)
        return Reservation(self._waiting.pop)

    def has_capacity(self, request: Request) -> bool:
        return len(self._waiting) < self.size

    def can_place(self, job: Job) -> bool:
        return self.has_capacity(job.request)

    def refusal(self, job: Job) -> Reason | None:
        if self._full is None and not self.can_place(job):
            self._full = self._reason()
        return self._full

    def _reason(self) -> Reason:
        if not self.size:
            return Reason(self.name, "window", "its pool has been made read-only", in_line=True)
        most = counted(self.size, "job")
        message = f"the pool keeps at most {most} waiting in {self.system}, and is at that"
        figures = {"max_pending": self.size}
        return Reason(self.name, "window", message, list(self._waiting), figures, in_line=True)
