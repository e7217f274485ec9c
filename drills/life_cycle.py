"""What must hold of each job's life cycle. Each function yields a sentence for each violation."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from drills.job_log import Execution
from drills.rows import DatabaseRows


def broken_chains(rows: DatabaseRows) -> Iterator[str]:
    """Check that a job's events lead from its submission to its row's state, without a gap."""
    for job_id, job in rows.jobs.items():
        state = ""
        for move in rows.moves.get(job_id, []):
            if move.from_state != state:
                yield f"job {job_id} was {state or 'new'}, and event {move.id} says otherwise"
            state = move.to_state
        if state != job.state:
            yield f"job {job_id} is {job.state}, and its events end at {state or 'nothing'}"


def wrong_final_endings(rows: DatabaseRows) -> Iterator[str]:
    """Check that a job has one final ending, with its cause, and no change of state after it."""
    for job_id, job in rows.jobs.items():
        moves = rows.moves.get(job_id, [])
        finals = [move for move in moves if move.final]
        if len(finals) != 1:
            yield f"job {job_id} has {len(finals)} final endings"
        elif moves[-1] is not finals[0]:
            yield f"job {job_id} became {moves[-1].to_state} after its final ending"
        elif not job.cause or job.cause != finals[0].cause:
            yield f"job {job_id} has the cause {job.cause!r}, and its event {finals[0].cause!r}"


def early_dependants(rows: DatabaseRows) -> Iterator[str]:
    """Check by the events that a dependant started only after a final ending that allows it."""
    for job_id, job in rows.jobs.items():
        starts = (move.id for move in rows.moves.get(job_id, []) if move.to_state == "running")
        if (start := min(starts, default=None)) is None:
            continue
        for awaited in job.after:
            ending = next((move for move in rows.moves.get(awaited, []) if move.final), None)
            if ending is None or ending.id > start:
                yield f"job {job_id} started before job {awaited} had ended finally"
            elif job.is_ruled_out_by(ending.to_state):
                yield f"job {job_id} waited for {job.after_outcome}, and ran on {ending.to_state}"


def overlapping_dependants(rows: DatabaseRows, executions: Iterable[Execution]) -> Iterator[str]:
    """Check by the job log that no dependant began before a job that succeeded had finished.

    After other endings a try may run on for a while, on a node that is cut off.
    """
    first_line: dict[int, float] = defaultdict(lambda: math.inf)
    last_line: dict[int, int] = defaultdict(int)
    for execution in executions:
        job_id, try_number = execution.attempt_id.job, execution.attempt_id.try_number
        first_line[job_id] = min(first_line[job_id], execution.first)
        job = rows.jobs.get(job_id)
        if job and job.state == "succeeded" and job.try_number == try_number:
            last_line[job_id] = max(last_line[job_id], execution.last)
    for job_id, job in rows.jobs.items():
        for awaited in job.after:
            if first_line[job_id] < last_line[awaited]:
                yield f"job {job_id} began before job {awaited} had finished"
