"""Judges a dependency that is made of several conditions, as Slurm's `--dependency` can be."""

from collections import defaultdict
from collections.abc import Set
from typing import NamedTuple

from scheduler.engine.snapshot import After, Awaited, Condition, Snapshot

ACTIVE = ("queued", "running")
UNKNOWN = Awaited("queued")


class Culprit(NamedTuple):
    """A job that can no longer do as a condition asks."""

    job: int
    outcome: str
    state: str


class Verdict(NamedTuple):
    needs_all: bool
    pending: dict[str, list[int]]
    """The jobs that it still waits for, by what they must do."""
    culprit: Culprit | None = None

    @property
    def is_met(self) -> bool:
        return not (self.pending or self.culprit)


def verdict(snapshot: Snapshot, after: After, unsatisfiable: Set[int] = frozenset()) -> Verdict:
    """`unsatisfiable` has the queued jobs whose own dependency can never be met."""
    pending: defaultdict[str, list[int]] = defaultdict(list)
    culprits = []
    for condition in after.conditions:
        states = {n: snapshot.awaited.get(n, UNKNOWN).state for n in condition.jobs}
        awaited = ACTIVE[:1] if condition.outcome == "start" else ACTIVE
        if culprit := _culprit(condition, states, unsatisfiable):
            culprits.append(culprit)
        elif left := [job_id for job_id, state in states.items() if state in awaited]:
            pending[condition.outcome] += left
        elif not after.needs_all:
            return Verdict(after.needs_all, {})
    is_hopeless = bool(culprits) and (after.needs_all or not pending)
    return Verdict(after.needs_all, pending, culprits[0] if is_hopeless else None)


def _culprit(
    condition: Condition, states: dict[int, str], unsatisfiable: Set[int]
) -> Culprit | None:
    all_succeeded = set(states.values()) == {"succeeded"}
    for job_id, state in states.items():
        cannot_succeed = job_id in unsatisfiable or state not in (*ACTIVE, "succeeded")
        if (
            state == "deleted"
            or (condition.outcome == "success" and cannot_succeed)
            or (condition.outcome == "failure" and all_succeeded)
        ):
            return Culprit(job_id, condition.outcome, state)
    return None
