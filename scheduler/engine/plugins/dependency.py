from collections.abc import Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from core.words import listed
from scheduler.engine import conditions
from scheduler.engine.conditions import ACTIVE, UNKNOWN
from scheduler.engine.protocol import NO_REASON, Reason
from scheduler.engine.snapshot import After, Job, Snapshot

VERBS = {"success": "succeed", "failure": "fail", "any": "end", "start": "start"}
ENDINGS = {
    "cancelled": "was cancelled",
    "timeout": "timed out",
    "out_of_memory": "ran out of memory",
    "lost": "was lost",
    "deleted": "was deleted",
}


class DependencyScheduler:
    """Sets a job aside until the jobs that it comes after have ended as it asks."""

    name = "DependencyScheduler"

    def refresh(self, snapshot: Snapshot) -> None:
        self._reasons: dict[int, Reason | None] = {}
        self._unsatisfiable: set[int] | None = None
        self._first_unmet: dict[int, int] = {}

    def follow(self, snapshot: Snapshot, started: object, ended: Sequence[object]) -> None:
        self._reasons, self._unsatisfiable = {}, None

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        if (after := job.after) is None:
            return None
        if not snapshot.explain:
            return None if self._is_met(snapshot, job.id, after) else NO_REASON
        # Cached by identity: an array's jobs share one After, which may be long to hash.
        if id(after) not in self._reasons:
            self._reasons[id(after)] = self._judge(snapshot, after)
        return self._reasons[id(after)]

    def _is_met(self, snapshot: Snapshot, job_id: int, after: After) -> bool:
        """Check the dependency, going on from the job that was in the way last time."""
        if after.conditions:
            return conditions.verdict(snapshot, after).is_met
        for index in range(self._first_unmet.get(job_id, 0), len(after.jobs)):
            state = snapshot.awaited.get(after.jobs[index], UNKNOWN).state
            if state in ACTIVE or _rules_out(state, after):
                self._first_unmet[job_id] = index
                return False
        return True

    def _judge(self, snapshot: Snapshot, after: After) -> Reason | None:
        if self._unsatisfiable is None:
            self._unsatisfiable = _unsatisfiable(snapshot)
        if after.conditions:
            return self._judge_conditions(conditions.verdict(snapshot, after, self._unsatisfiable))
        verb, figures = VERBS[after.outcome], {"outcome": after.outcome}
        if (culprit := _culprit(snapshot, after, self._unsatisfiable)) is not None:
            return self._never(culprit, after.outcome, snapshot.awaited.get(culprit, UNKNOWN).state)
        if left := [n for n in after.jobs if snapshot.awaited.get(n, UNKNOWN).state in ACTIVE]:
            message = f"it waits for {listed([f'job {n}' for n in left])} to {verb}"
            return Reason(self.name, "dependency", message, left, figures, topic=str(after))
        return None

    def _judge_conditions(self, verdict: conditions.Verdict) -> Reason | None:
        if verdict.culprit:
            return self._never(*verdict.culprit)
        if verdict.is_met:
            return None
        clauses = [
            f"{listed([f'job {n}' for n in ids])} to {VERBS[outcome]}"
            for outcome, ids in verdict.pending.items()
        ]
        message = "it waits for " + (", and " if verdict.needs_all else ", or ").join(clauses)
        left = sorted({job_id for ids in verdict.pending.values() for job_id in ids})
        return Reason(self.name, "dependency", message, left)

    def _never(self, culprit: int, outcome: str, state: str) -> Reason:
        fate = "can never start" if state in ACTIVE else ENDINGS.get(state, state)
        had_to = f"job {culprit} had to {VERBS[outcome]}, and {fate}"
        message, figures = f"its dependency can never be met: {had_to}", {"outcome": outcome}
        return Reason(self.name, "dependency_never", message, (), figures | {"job": culprit})


def _unsatisfiable(snapshot: Snapshot) -> set[int]:
    """Return the queued jobs whose dependency can never be met."""
    unsatisfiable: set[int] = set()
    verdicts: dict[int, bool] = {}
    for job_id, after in _awaited_first({job.id: job.after for job in snapshot.queue if job.after}):
        if id(after) not in verdicts:
            verdicts[id(after)] = _culprit(snapshot, after, unsatisfiable) is not None
        if verdicts[id(after)]:
            unsatisfiable.add(job_id)
    return unsatisfiable


def _awaited_first(waiting: Mapping[int, After]) -> list[tuple[int, After]]:
    """Put each job after those that it waits for. Nearly always, the order of ids does that."""
    newest = {
        id(after): max(after.jobs, default=0)
        for after in {id(a): a for a in waiting.values()}.values()
    }
    order = sorted(waiting)
    if any(newest[id(after)] > job_id for job_id, after in waiting.items()):
        with suppress(CycleError):  # The server lets none form.
            order = list(
                TopologicalSorter({n: after.jobs for n, after in waiting.items()}).static_order()
            )
    return [(job_id, waiting[job_id]) for job_id in order if job_id in waiting]


def _culprit(snapshot: Snapshot, after: After, unsatisfiable: set[int]) -> int | None:
    """Return the first awaited job that makes the dependency impossible."""
    if after.conditions:
        culprit = conditions.verdict(snapshot, after, unsatisfiable).culprit
        return culprit.job if culprit else None
    for job_id in after.jobs:
        # One that cannot start can still be cancelled, which meets the other two outcomes.
        if after.outcome == "success" and job_id in unsatisfiable:
            return job_id
        if _rules_out(snapshot.awaited.get(job_id, UNKNOWN).state, after):
            return job_id
    return None


def _rules_out(state: str, after: After) -> bool:
    """Return whether a job in this state can no longer end as the dependency asks."""
    if state == "deleted":
        return True
    if state in ACTIVE or after.outcome == "any":
        return False
    return (state == "succeeded") != (after.outcome == "success")
