"""What must hold after any faults. Each function yields a sentence for each violation."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from drills.job_log import AttemptId, Execution
from drills.rows import ACTIVE, DatabaseRows
from shunter.node import job_folder, spool

KILLED_TOO_OFTEN = "Its worker stopped during each try."


def unfinished_jobs(rows: DatabaseRows, accepted: Iterable[int]) -> Iterator[str]:
    for job_id in accepted:
        if job_id not in rows.jobs:
            yield f"job {job_id} was accepted, and has no row"
    for job_id, job in rows.jobs.items():
        if not job.final:
            yield f"job {job_id} is still {job.state}" + (f" ({job.reason})" if job.reason else "")


def unrecorded_runs(rows: DatabaseRows, executions: Iterable[Execution]) -> Iterator[str]:
    recorded = {each.attempt_id for each in rows.attempts}
    for attempt_id, times in Counter(each.attempt_id for each in executions).items():
        job_id = attempt_id.job
        if times > 1:
            yield f"{_name(attempt_id)} ran {times} times"
        if attempt_id not in recorded:
            yield f"{_name(attempt_id)} ran, and no row says so"
            continue
        allowed = rows.jobs[job_id].retries + rows.preemptions(job_id)
        if attempt_id.try_number - 1 > min(rows.retries(job_id), allowed):
            yield f"{_name(attempt_id)} ran without a retry that was asked for and recorded"


def wrong_preemptions(rows: DatabaseRows) -> Iterator[str]:
    for attempt in (each for each in rows.attempts if each.preempted_for):
        victim, other = rows.jobs[attempt.attempt_id.job], rows.jobs[attempt.preempted_for or 0]
        if not victim.preemptible or victim.priority >= other.priority:
            yield f"{_name(attempt.attempt_id)} wrongly made way for job {attempt.preempted_for}"
        if victim.cause == "preempted":
            yield f"job {attempt.attempt_id.job} was preempted, and not queued again"


def false_successes(rows: DatabaseRows, executions: Iterable[Execution]) -> Iterator[str]:
    whole = {execution.attempt_id[:3] for execution in executions if execution.has_ended}
    for job_id, job in rows.jobs.items():
        expected = {(job_id, job.try_number, rank) for rank in range(job.nodes)}
        if job.state == "succeeded" and not expected <= whole:
            yield f"job {job_id} succeeded without running to its end"


def late_starts(
    executions: Iterable[Execution], cancelled_at: Mapping[int, float], allowed_s: float
) -> Iterator[str]:
    for execution in executions:
        late_s = execution.began_at - cancelled_at.get(execution.attempt_id.job, math.inf)
        if late_s > allowed_s:
            yield f"{_name(execution.attempt_id)} began {late_s:.0f} s after its cancel"


class Allocation(NamedTuple):
    attempt_id: AttemptId
    gpus: tuple[int, ...]
    begin: float
    end: float


def oversubscription_by_rows(rows: DatabaseRows) -> Iterator[str]:
    return _oversubscription(
        rows, [Allocation(a.attempt_id, a.gpus, a.started_at, a.ended_at) for a in rows.attempts]
    )


def oversubscription_by_jobs(rows: DatabaseRows, executions: Iterable[Execution]) -> Iterator[str]:
    known = (execution for execution in executions if execution.attempt_id.job in rows.jobs)
    return _oversubscription(
        rows, [Allocation(each.attempt_id, each.gpus, each.first, each.last) for each in known]
    )


def _oversubscription(rows: DatabaseRows, allocations: Sequence[Allocation]) -> Iterator[str]:
    for name, node in rows.nodes.items():
        present: list[Allocation] = []
        for allocation in sorted(
            (s for s in allocations if s.attempt_id.node == name), key=lambda s: s.begin
        ):
            present = [*(other for other in present if other.end > allocation.begin), allocation]
            jobs = [rows.jobs[each.attempt_id.job] for each in present]
            gpus = [gpu for each in present for gpu in each.gpus]
            over = {
                "CPUs": sum(job.cpus for job in jobs) > node.cpus,
                "memory": sum(job.memory_mb or 0 for job in jobs) > node.memory_mb,
                "GPUs": len(gpus) > len(set(gpus) & set(range(node.gpus))),
            }
            for what in filter(over.get, over):
                job_ids = [each.attempt_id.job for each in present]
                yield f"jobs {job_ids} overran the {what} of {name}"


def leftovers(rows: DatabaseRows, node_folders: Collection[Path]) -> Iterator[str]:
    for attempt in rows.attempts:
        if attempt.is_open:
            yield f"{_name(attempt.attempt_id)} still holds its resources"
        if attempt.presumed_lost:
            yield f"{_name(attempt.attempt_id)} is still only presumed lost"
    keys = {attempt.key for attempt in rows.attempts}
    scripts = (each for each in job_folder.PARENT.glob("shunter-*-*") if each.name[8:40] in keys)
    records = (each for folder in node_folders for each in folder.glob("active/*"))
    samples = (each for folder in node_folders for each in spool.waiting(folder))
    for path in (*scripts, *records, *samples):
        yield f"{path} is left"


def stuck_runs(rows: DatabaseRows) -> Iterator[str]:
    for run in rows.runs:
        if run.state in ACTIVE:
            yield f"{run.table} {run.id} is still {run.state}"
        elif run.state == "failed" and run.error != KILLED_TOO_OFTEN:
            yield f"{run.table} {run.id} failed: {run.error}"


def _name(attempt_id: AttemptId) -> str:
    return f"try {attempt_id.try_number} of job {attempt_id.job} on {attempt_id.node}"
