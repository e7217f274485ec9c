"""When each waiting job will start, if every job runs to its limit and no other arrives."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from scheduler.engine.cycle import run_cycle
from scheduler.engine.protocol import Reason
from scheduler.engine.simulation import Simulation
from scheduler.engine.snapshot import Job

TOO_FAR = "it is too far ahead to be worked out in time"

IsTimeUp = Callable[[], bool]


class ExpectedStarts(NamedTuple):
    starts: dict[int, float]
    notes: dict[int, str]
    """Why each of the others has no expected start."""


def forecast(
    simulation: Simulation, wanted: Collection[int], is_time_up: IsTimeUp = lambda: False
) -> ExpectedStarts:
    """Run the simulation on from where it stands, until the wanted jobs have started."""
    simulation.cycle(simulation.now)
    left, notes = list(wanted), {}
    while left:
        if left[-1] in simulation.starts:
            left.pop()
        elif is_time_up():
            notes = {job_id: TOO_FAR for job_id in left if job_id not in simulation.starts}
            break
        elif not simulation.step():
            waits = run_cycle(simulation.chain, simulation.snapshot()).waits
            jobs = (simulation.queue.by_id[job_id] for job_id in left if job_id in waits)
            notes = {job.id: _note(job, waits, simulation) for job in jobs}
            break
    return ExpectedStarts({n: each.started_at or 0 for n, each in simulation.starts.items()}, notes)


def _note(job: Job, waits: Mapping[int, Reason], simulation: Simulation) -> str:
    """Say why the job never started. By now, whatever still runs has no time limit."""
    reason = waits[job.id]
    if reason.code == "dependency_never" and reason.figures.get("outcome") == "failure":
        return f"it runs only if job {reason.figures['job']} fails"
    seen, root = {job.id}, job.id
    while root in waits and (blockers := waits[root].blocked_by) and blockers[0] not in seen:
        # One that runs today says more than one that only the simulation has started.
        seen.add(root := min(blockers, key=simulation.starts.__contains__))
    if root in simulation.running:
        return f"it waits for job {root}, which has no time limit"
    if root != job.id:
        return f"it waits for job {root}, for which there is no forecast"
    return reason.message
