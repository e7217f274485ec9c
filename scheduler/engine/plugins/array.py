from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from core.words import counted
from scheduler.engine.protocol import NO_REASON_ASIDE, Aside, Reservation
from scheduler.engine.snapshot import Job, Running, Snapshot


class ArrayScheduler:
    """Lets no more of an array's jobs run at once than its cap."""

    name = "ArrayScheduler"

    def refresh(self, snapshot: Snapshot) -> None:
        self._caps, self.has_nothing_to_check = snapshot.array_caps, not snapshot.array_caps
        self._running: defaultdict[int, dict[int, None]] = defaultdict(dict)
        self._reasons: dict[int, Aside] = {}
        for each in snapshot.running if self._caps else ():
            if each.job.array is not None:
                self._running[each.job.array][each.job.id] = None

    def follow(self, snapshot: Snapshot, started: object, ended: Sequence[Running]) -> None:
        for each in ended:
            self._release(each.job)

    def leaves_enough(self, job: Job, *, for_job: Job) -> bool:
        if (array := job.array) is None or array != for_job.array or array not in self._caps:
            return True
        return len(self._running[array]) + 1 < self._caps[array]

    def prefilter(self, snapshot: Snapshot, job: Job) -> Aside | None:
        if (array := job.array) is None or array not in self._caps:
            return None
        if len(self._running[array]) < self._caps[array]:
            return None
        if not snapshot.explain:
            return NO_REASON_ASIDE
        if array not in self._reasons:
            cap, running = self._caps[array], list(self._running[array])
            message = f"array {array} may run {counted(cap, 'job')} at once, and is at that cap"
            figures = {"array": array, "cap": cap}
            self._reasons[array] = Aside(self.name, "array", message, running, figures)
        return self._reasons[array]

    def reserve(self, snapshot: Snapshot, job: Job) -> Aside | Reservation | None:
        if job.array is None or job.array not in self._caps:
            return None
        if refusal := self.prefilter(snapshot, job):
            return refusal
        self._running[job.array][job.id] = None
        return Reservation(partial(self._release, job))

    def _release(self, job: Job) -> None:
        if job.array is not None:
            self._running[job.array].pop(job.id, None)
            self._reasons.pop(job.array, None)
