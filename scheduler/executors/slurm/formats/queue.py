"""The jobs that `squeue` lists."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

from scheduler.engine import Request
from scheduler.executors.slurm.formats import codes, layout, values

COLUMNS = (
    *("JobID", "JobArrayID", "ArrayJobID", "ArrayTaskID", "HetJobID", "UserName", "UserID"),
    *("Account", "Partition", "QOS", "State", "Reason", "PriorityLong", "SubmitTime"),
    *("EligibleTime", "StartTime", "EndTime", "TimeLimit", "TimeUsed", "NumNodes", "NumCPUs"),
    *("tres-alloc", "tres-per-node", "tres-per-job", "Dependency", "NodeList", "SchedNodes"),
    *("exit_code", "WorkDir", "Comment", "Name"),
    *("NumTasks", "Sockets", "tres-per-task", "tres-per-socket", "ReqNodes", "Feature"),
)
QUEUED, RUNNING = "queued", "running"
WAITING = {"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
PAUSED = {"SUSPENDED", "STOPPED"}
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
# No real signal: it marks a job that ran out of memory.
OOM_SIGNAL = 125

_SIZE_COLUMNS = itemgetter(
    *("NumNodes", "NumCPUs", "NumTasks", "Sockets", "tres-alloc"),
    *("tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket"),
)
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
    pause: str
    """Slurm's word for it, if the job has started and is now paused."""

    priority: int
    reason: str
    dependency: str
    estimate: int | None
    planned_hosts: str
    required_hosts: str
    features: tuple[str, ...]

    @property
    def was_refused(self) -> bool:
        """Whether it failed without ever getting nodes. Slurm lists some refused jobs so."""
        return self.state == "failed" and not self.started_at

    def holds(self, resource: str) -> bool:
        """Whether a running job has any of it. A suspended one has given up only its CPUs."""
        is_given_up = resource == "cpus" and self.pause == "SUSPENDED"
        return bool(getattr(self.request, resource)) and not is_given_up

    @property
    def is_active(self) -> bool:
        return self.state in (QUEUED, RUNNING)

    @property
    def sort_key(self) -> tuple[int, int, int]:
        return -self.priority, self.number, self.task or 0


def read(text: str, token: str, *, max_tasks: int) -> list[Entry]:
    """Read squeue's output. An array gives an entry for each task, up to `max_tasks` waiting."""
    entries: list[Entry] = []
    tasks_read: Counter[int] = Counter()
    for row in layout.rows(text, COLUMNS, token):
        columns = dict(zip(COLUMNS, row, strict=True))
        try:
            entry = read_row(columns)
            if not entry.array:
                entries.append(entry)
                continue
            # With `-r`, a range of tasks is many rows with one number.
            tasks = list(_tasks(entry, columns, tasks_read[entry.number], max_tasks))
            tasks_read[entry.number] += len(tasks)
            entries += tasks
        except ValueError as error:
            raise layout.Unreadable(f"job {row[0][:20]!r} cannot be read: {error}") from None
    return entries


def merged_arrays(entries: Iterable[Entry]) -> set[int]:
    """Return the arrays of which squeue has put tasks with different reasons on one row."""
    return {entry.array for entry in entries if entry.array and re.search(r",\S", entry.reason)}


def with_tasks_apart(entries: Sequence[Entry], apart: Sequence[Entry]) -> list[Entry]:
    """Replace some arrays' entries by those that `squeue -r` gave, which leaves out the cap."""
    arrays = {entry.array for entry in apart if entry.array}
    caps = {entry.array: entry.array_cap for entry in entries if entry.array_cap}
    tasks = (each._replace(array_cap=caps.get(each.array)) for each in apart if each.array)
    return [*(entry for entry in entries if entry.array not in arrays), *tasks]


def read_row(row: dict[str, str]) -> Entry:
    """Read one row, by the names in COLUMNS. It does not yet tell an array's tasks apart."""
    start, hosts = values.moment(row["StartTime"]), values.text(row["NodeList"])
    submitted_at, word, ending = int(row["SubmitTime"]), row["State"], Ending()
    if word in ENDINGS:
        state, ending = _ending(row, *ENDINGS[word], has_run=bool(hosts))
    else:
        # A state that is new to us is thus never taken for an end.
        state = RUNNING if word not in WAITING and (hosts or start) else QUEUED
    waits = state == QUEUED
    has_started = state == RUNNING or (not waits and bool(hosts))
    return Entry(
        label=row["JobID"],
        number=int(row["JobID"]),
        array=int(row["ArrayJobID"]) if values.text(row["ArrayTaskID"]) else None,
        task=None,
        array_cap=None,
        name=row["Name"],
        account=row["UserName"],
        partitions=tuple(row["Partition"].split(",")),
        request=_request(_SIZE_COLUMNS(row)),
        time_limit_s=values.limit_s(row["TimeLimit"]),
        workdir=values.text(row["WorkDir"]),
        comment=values.text(row["Comment"]),
        state=state,
        submitted_at=submitted_at,
        started_at=(start or submitted_at) if has_started else None,
        hosts=hosts if has_started else "",
        ending=ending,
        pause=word if word in PAUSED else "",
        priority=int(row["PriorityLong"]),
        reason=row["Reason"] if waits else "",
        dependency=values.text(row["Dependency"]),
        estimate=start if waits else None,
        planned_hosts=values.text(row["SchedNodes"]),
        required_hosts=values.text(row["ReqNodes"]),
        features=values.features(row["Feature"]),
    )


def _ending(row: dict[str, str], state: str, detail: str, *, has_run: bool) -> tuple[str, Ending]:
    exit_code, signal = values.ending(row["exit_code"]) if has_run else (None, None)
    if signal == OOM_SIGNAL:
        state, exit_code, signal = "out_of_memory" if state == "failed" else state, None, None
    elif state == "failed" and not has_run:
        why = values.text(row["Reason"])
        detail = "was refused by Slurm" + (why and f": {codes.meaning(why).message}")
    elif state == "failed" and (not exit_code or signal == LAUNCH_SIGNAL):
        exit_code, signal, detail = None, None, NOT_LAUNCHED
    at = values.moment(row["EndTime"]) or int(row["SubmitTime"])
    return state, Ending(at, exit_code, signal, detail)


@lru_cache(maxsize=4096)
def _request(columns: tuple[str, ...]) -> Request:
    """Divide Slurm's totals by the nodes. Where they have unequal parts, the mean is rounded up."""
    nodes, cpus, tasks, sockets, tres, per_node, per_job, per_task, per_socket = columns
    count, memory = max(values.count(nodes), 1), re.search(r"(?:^|,)mem=([^,]*)", tres)

    def each(total: int) -> int:
        return min(math.ceil(total / count), values.MAX_INT)

    # Where the number of tasks is not known, squeue prints a huge one.
    task_count = given if 0 < (given := values.count(tasks)) < values.MAX_INT else count
    # The total has GPUs only where AccountingStorageTRES names them, which by default it does not.
    gpus = (
        each(values.gpus(tres))
        or values.gpus(per_node)
        or each(values.gpus(per_job) or values.gpus(per_task) * task_count)
        or values.gpus(per_socket) * max(values.count(sockets), 1)
    )
    return Request(
        count,
        max(each(values.count(cpus)), 1),
        each(values.megabytes(memory[1])) if memory else 0,
        gpus,
    )


def _tasks(entry: Entry, row: Mapping[str, str], first: int, limit: int) -> Iterator[Entry]:
    """Yield a row's tasks. `first` is the place of the first among those with its number."""
    indexes, _, cap = row["ArrayTaskID"].partition("%")
    entry = entry._replace(array_cap=int(cap) if cap else None)
    for place, task in enumerate(islice(_indexes(indexes.split(",")), limit - first), first):
        # Slurm's estimate for a range is for its next task.
        estimate = None if place else entry.estimate
        yield entry._replace(label=f"{entry.array}_{task}", task=task, estimate=estimate)


def _indexes(parts: Sequence[str]) -> Iterator[int]:
    found = (match.groups() for match in map(_RANGE.fullmatch, parts) if match)
    return chain.from_iterable(range(int(a), int(b or a) + 1, int(by or 1)) for a, b, by in found)
