"""Putting jobs to a chain of plugins, and keeping the answers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from scheduler.engine.chain import Chain, PluginError
from scheduler.engine.protocol import Aside, Filtered, Reason, Reservation
from scheduler.engine.snapshot import Job, Placement, Snapshot


class Offers:
    """The jobs that were offered to a chain in one cycle, and what became of each.

    A plugin's error in `prefilter` or `reserve` becomes that one job's reason.
    """

    __slots__ = ("_errors", "_failed", "_set_aside", "chain", "snapshot", "starts", "waits")

    def __init__(self, chain: Chain, snapshot: Snapshot) -> None:
        self.chain, self.snapshot = chain, snapshot
        self.starts: dict[int, Reservation] = {}
        self.waits: dict[int, Reason] = {}
        self._set_aside: set[int] = set()
        self._failed: dict[int, Reason] = {}
        self._errors: dict[str, Reason] = {}

    def offer(self, job: Job) -> bool:
        """Try to start the job. Return whether it is out of the way: started, or set aside."""
        return job.id in self.starts or not self.prefilter(job) or self.reserve(job)

    def prefilter(self, job: Job) -> bool:
        """Return whether every plugin lets the job pass."""
        try:
            reason = self.chain.prefilter(self.snapshot, job)
        except PluginError as error:
            reason = self._report(error, job)
        if reason is not None:
            self.waits[job.id] = reason
        return reason is None

    def prefilter_all(self, jobs: Iterable[Job]) -> Sequence[Job]:
        return list(filter(self.prefilter, jobs))

    def filter(self, jobs: Sequence[Job]) -> Filtered:
        filtered = self.chain.filter(self.snapshot, jobs)
        self.waits.update(filtered.reasons)
        return filtered

    def reserve(self, job: Job) -> bool:
        """Start the job unless a plugin refuses. Return whether it is out of the way."""
        answer = self._reserve(job)
        if isinstance(answer, Reservation):
            self.starts[job.id] = answer
            self.waits.pop(job.id, None)
            return True
        self.waits[job.id] = answer
        return not answer.in_line

    def ask(self, job: Job) -> Reason | None:
        """Return why a plugin would refuse the job in `reserve`, and leave nothing reserved."""
        answer = self._reserve(job)
        if isinstance(answer, Reservation):
            answer.undo()
            return None
        return answer

    def still_in_line(self, jobs: Sequence[Job]) -> Sequence[Job]:
        """Return the jobs that `reserve` has neither started nor set aside."""
        gone = self._set_aside.union(self.starts)
        return [job for job in jobs if job.id not in gone] if gone else jobs

    def placements(self) -> dict[int, Sequence[Placement]]:
        return {job_id: made.placements for job_id, made in self.starts.items()}

    def undo_starts(self) -> None:
        while self.starts:
            _, latest = self.starts.popitem()
            latest.undo()

    def _reserve(self, job: Job) -> Reason | Reservation:
        if job.id in self._failed:
            return self._failed[job.id]
        try:
            answer = self.chain.reserve(self.snapshot, job)
        except PluginError as error:
            self._failed[job.id] = replace(self._report(error, job), in_line=True)
            return self._failed[job.id]
        if isinstance(answer, Reservation) or answer.in_line:
            return answer
        if isinstance(answer, Aside):
            self._set_aside.add(job.id)
            return answer
        return replace(answer, in_line=True)

    def _report(self, error: PluginError, job: Job) -> Reason:
        # One traceback for each fault is enough; a broken plugin may fail for every job.
        is_new = (message := str(error)) not in self._errors
        if is_new:
            self._errors[message] = error.reason()
        if self.snapshot.explain:
            error.log(self.snapshot.pool.name, f"job {job.id} was stopped", with_traceback=is_new)
        return self._errors[message]
