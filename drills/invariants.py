"""What must hold after any faults. Each function yields a sentence for each violation."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from drills.ledger import Life, Part
from drills.rows import ACTIVE, Rows
from shunter.node import script, spool

KILLED_TOO_OFTEN = "Its worker stopped during each try."


def unended(rows: Rows, accepted: Iterable[int]) -> Iterator[str]:
    for job_id in accepted:
        if job_id not in rows.jobs:
            yield f"job {job_id} was accepted, and has no row"
    for job_id, job in rows.jobs.items():
        if job.state in ACTIVE:
            yield f"job {job_id} is still {job.state}" + (f" ({job.reason})" if job.reason else "")


def unrecorded_runs(rows: Rows, lives: Iterable[Life]) -> Iterator[str]:
    recorded, seen = {each.part for each in rows.attempts}, Counter(each.part for each in lives)
    for part, times in seen.items():
        if times > 1:
            yield f"{_name(part)} ran {times} times"
        if part not in recorded:
            yield f"{_name(part)} ran, and no row says so"
        elif part.try_number - 1 > min(rows.retries[part.job], rows.jobs[part.job].retries):
            yield f"{_name(part)} ran without a retry that was asked for and recorded"


def false_successes(rows: Rows, lives: Iterable[Life]) -> Iterator[str]:
    whole = {life.part[:3] for life in lives if life.has_ended}
    for job_id, job in rows.jobs.items():
        parts = {(job_id, job.try_number, rank) for rank in range(job.nodes)}
        if job.state == "succeeded" and not parts <= whole:
            yield f"job {job_id} succeeded without running to its end"


class Stay(NamedTuple):
    part: Part
    gpus: tuple[int, ...]
    begin: float
    end: float


def crowding_by_rows(rows: Rows) -> Iterator[str]:
    return _crowding(rows, [Stay(a.part, a.gpus, a.started_at, a.ended_at) for a in rows.attempts])


def crowding_by_jobs(rows: Rows, lives: Iterable[Life]) -> Iterator[str]:
    known = (life for life in lives if life.part.job in rows.jobs)
    return _crowding(rows, [Stay(each.part, each.gpus, each.first, each.last) for each in known])


def _crowding(rows: Rows, stays: Sequence[Stay]) -> Iterator[str]:
    for name, node in rows.nodes.items():
        present: list[Stay] = []
        for stay in sorted((s for s in stays if s.part.node == name), key=lambda s: s.begin):
            present = [*(other for other in present if other.end > stay.begin), stay]
            jobs = [rows.jobs[each.part.job] for each in present]
            gpus = [gpu for each in present for gpu in each.gpus]
            over = {
                "CPUs": sum(job.cpus for job in jobs) > node.cpus,
                "memory": sum(job.memory_mb or 0 for job in jobs) > node.memory_mb,
                "GPUs": len(gpus) > len(set(gpus) & set(range(node.gpus))),
            }
            for what in filter(over.get, over):
                yield f"jobs {[each.part.job for each in present]} overran the {what} of {name}"


def reservations(rows: Rows, node_folders: Collection[Path]) -> Iterator[str]:
    for attempt in rows.attempts:
        if attempt.ended_at == float("inf"):
            yield f"{_name(attempt.part)} still holds its resources"
        if attempt.presumed_lost:
            yield f"{_name(attempt.part)} is still only presumed lost"
    keys = {attempt.key for attempt in rows.attempts}
    scripts = (each for each in script.SCRIPTS.glob("shunter-*-*") if each.name[8:40] in keys)
    records = (each for folder in node_folders for each in folder.glob("active/*"))
    samples = (each for folder in node_folders for each in spool.waiting(folder))
    for path in (*scripts, *records, *samples):
        yield f"{path} is left"


def stuck_runs(rows: Rows) -> Iterator[str]:
    for run in rows.runs:
        if run.state in ACTIVE:
            yield f"{run.table} {run.id} is still {run.state}"
        elif run.state == "failed" and run.error != KILLED_TOO_OFTEN:
            yield f"{run.table} {run.id} failed: {run.error}"


def _name(part: Part) -> str:
    return f"try {part.try_number} of job {part.job} on {part.node}"
