"""The jobs that `squeue` lists."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from scheduler.engine import Request
from scheduler.executors.slurm.formats import layout, values

COLUMNS = (
    *("JobID", "JobArrayID", "ArrayJobID", "ArrayTaskID", "HetJobID", "UserName", "UserID"),
    *("Account", "Partition", "QOS", "State", "Reason", "PriorityLong", "SubmitTime"),
    *("EligibleTime", "StartTime", "EndTime", "TimeLimit", "TimeUsed", "NumNodes", "NumCPUs"),
    *("tres-alloc", "tres-per-node", "tres-per-job", "Dependency", "NodeList", "SchedNodes"),
    *("exit_code", "WorkDir", "Comment", "Name"),
)
QUEUED, RUNNING = "queued", "running"
WAITING = {"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
ENDINGS = {
    "COMPLETED": ("succeeded", ""),
    "FAILED": ("failed", ""),
    "CANCELLED": ("cancelled", ""),
    "TIMEOUT": ("timeout", ""),
    "OUT_OF_MEMORY": ("out_of_memory", ""),
    "DEADLINE": ("cancelled", "it could no longer meet its deadline"),
    "REVOKED": ("cancelled", "another cluster of the federation took it"),
    "PREEMPTED": ("lost", "Slurm preempted it"),
    "NODE_FAIL": ("lost", "one of its nodes failed"),
    "BOOT_FAIL": ("lost", "one of its nodes did not boot"),
}
"""Shunter's state for each of Slurm's, and what that leaves unsaid."""
NOT_LAUNCHED = (
    "could not be launched by Slurm. The usual cause is a working folder that the node lacks, or "
    "in which its output cannot be written"
)
# Newer versions report a failed launch as this signal.
LAUNCH_SIGNAL = 53

_RANGE = re.compile(r"([0-9]+)(?:-([0-9]+)(?::([0-9]+))?)?")


class Ending(NamedTuple):
    at: int | None = None
    exit_code: int | None = None
    signal: int | None = None
    detail: str = ""


class Entry(NamedTuple):
    """A job, or one task of an array. Times are seconds since the epoch."""

    label: str
    """`12`, or `7_3`. Unlike its number, a task keeps this when it starts."""
    number: int
    array: int | None
    task: int | None
    array_cap: int | None
    name: str
    account: str
    """Its Unix user."""
    partitions: tuple[str, ...]
    request: Request
    time_limit_s: int | None
    workdir: str
    comment: str
    state: str
    submitted_at: int
    started_at: int | None
    hosts: str
    ending: Ending

    priority: int
    reason: str
    dependency: str
    estimate: int | None
    planned_hosts: str

    @property
    def is_active(self) -> bool:
        return self.state in (QUEUED, RUNNING)

    @property
    def sort_key(self) -> tuple[int, int, int]:
        return -self.priority, self.number, self.task or 0


def read(text: str, token: str, *, max_tasks: int) -> list[Entry]:
    """Read squeue's output. An array gives an entry for each task, up to `max_tasks` waiting."""
    entries: list[Entry] = []
    for row in layout.rows(text, COLUMNS, token):
        columns = dict(zip(COLUMNS, row, strict=True))
        try:
            entry = _entry(columns)
            entries += _tasks(entry, columns, max_tasks) if entry.array else [entry]
        except ValueError as error:
            raise layout.Unreadable(f"job {row[0][:20]!r} cannot be read: {error}") from None
    return entries


def _entry(row: dict[str, str]) -> Entry:
    start, hosts = values.moment(row["StartTime"]), values.text(row["NodeList"])
    submitted_at, word, ending = int(row["SubmitTime"]), row["State"], Ending()
    if word in ENDINGS:
        state, ending = _ending(row, *ENDINGS[word], has_run=bool(hosts))
    else:
        # A state that is new to us is thus never taken for an end.
        state = RUNNING if word not in WAITING and (hosts or start) else QUEUED
    waits = state == QUEUED
    has_started = state == RUNNING or (not waits and bool(hosts))
    tres = row["tres-alloc"], row["tres-per-node"], row["tres-per-job"]
    return Entry(
        label=row["JobID"],
        number=int(row["JobID"]),
        array=int(row["ArrayJobID"]) if values.text(row["ArrayTaskID"]) else None,
        task=None,
        array_cap=None,
        name=row["Name"],
        account=row["UserName"],
        partitions=tuple(row["Partition"].split(",")),
        request=_request(row["NumNodes"], row["NumCPUs"], *tres),
        time_limit_s=values.limit_s(row["TimeLimit"]),
        workdir=values.text(row["WorkDir"]),
        comment=values.text(row["Comment"]),
        state=state,
        submitted_at=submitted_at,
        started_at=(start or submitted_at) if has_started else None,
        hosts=hosts if has_started else "",
        ending=ending,
        priority=int(row["PriorityLong"]),
        reason=row["Reason"] if waits else "",
        dependency=values.text(row["Dependency"]),
        estimate=start if waits else None,
        planned_hosts=values.text(row["SchedNodes"]),
    )


def _ending(row: dict[str, str], state: str, detail: str, *, has_run: bool) -> tuple[str, Ending]:
    exit_code, signal = values.ending(row["exit_code"]) if has_run else (None, None)
    if state == "failed" and (not exit_code or signal == LAUNCH_SIGNAL):
        exit_code, signal, detail = None, None, NOT_LAUNCHED
    at = values.moment(row["EndTime"]) or int(row["SubmitTime"])
    return state, Ending(at, exit_code, signal, detail)


@lru_cache(maxsize=4096)
def _request(nodes: str, cpus: str, tres: str, per_node: str, per_job: str) -> Request:
    """Divide Slurm's totals by the nodes. Where they have unequal parts, the mean is rounded up."""
    count, memory = max(values.count(nodes), 1), re.search(r"(?:^|,)mem=([^,]*)", tres)

    def each(total: int) -> int:
        return min(math.ceil(total / count), values.MAX_INT)

    return Request(
        count,
        max(each(values.count(cpus)), 1),
        each(values.megabytes(memory[1])) if memory else 0,
        values.gpus(per_node) or each(values.gpus(tres) or values.gpus(per_job)),
    )


def _tasks(entry: Entry, row: dict[str, str], max_tasks: int) -> Iterator[Entry]:
    indexes, _, cap = row["ArrayTaskID"].partition("%")
    entry = entry._replace(array_cap=int(cap) if cap else None)
    for place, task in enumerate(islice(_indexes(indexes.split(",")), max_tasks)):
        # Slurm's estimate for a range is for its next task.
        estimate = None if place else entry.estimate
        yield entry._replace(label=f"{entry.array}_{task}", task=task, estimate=estimate)


def _indexes(parts: Sequence[str]) -> Iterator[int]:
    found = (match.groups() for match in map(_RANGE.fullmatch, parts) if match)
    return chain.from_iterable(range(int(a), int(b or a) + 1, int(by or 1)) for a, b, by in found)
