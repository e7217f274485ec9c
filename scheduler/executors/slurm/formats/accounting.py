"""The tries that `sacct` lists as over."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scheduler.executors.slurm.formats import layout, queue, values
from scheduler.executors.slurm.formats.queue import Entry

AS_IN_SQUEUE = {
    "JobIDRaw": "JobID",
    "User": "UserName",
    "Partition": "Partition",
    "Submit": "SubmitTime",
    "Start": "StartTime",
    "End": "EndTime",
    "Timelimit": "TimeLimit",
    "NNodes": "NumNodes",
    "NCPUS": "NumCPUs",
    "AllocTRES": "tres-alloc",
    "ExitCode": "exit_code",
    "WorkDir": "WorkDir",
    "JobName": "Name",
}
COLUMNS = (*AS_IN_SQUEUE, "JobID", "State", "NodeList", "Eligible", "ElapsedRaw", "TotalCPU")
INTERRUPTED = {"REQUEUED": "Slurm queued it again", "RESIZING": "Slurm changed its size"}
"""The job went on after a try with one of these states."""
STATES = (*queue.ENDINGS, *INTERRUPTED)

_TASK = re.compile(r"([0-9]+)_([0-9]+)")


class PastTry(NamedTuple):
    entry: Entry
    is_interrupted: bool
    eligible_at: int | None
    cpus: int
    """On all of its nodes together, as are its GPUs."""
    gpus: int
    elapsed_s: int
    """Less any time for which it was suspended."""
    cpu_time_s: float | None


def options(token: str) -> list[str]:
    """Return the options that `read` expects. The token should be new for each call."""
    return ["-a", "-n", "-p", "--noconvert", f"--delimiter=~{token}~", "-o", ",".join(COLUMNS)]


def read(text: str, token: str) -> list[PastTry]:
    """Read the rows of jobs. Those of steps and of a range of tasks that never ran are left out."""
    found = []
    for row in _rows(text, token):
        state = row["State"].partition(" ")[0]  # As in "CANCELLED by 1000".
        if state in STATES and values.moment(row["End"]) and not re.search(r"[.\[]", row["JobID"]):
            try:
                found.append(_past_try(row, state))
            except ValueError as error:
                message = f"job {row['JobID'][:20]!r} cannot be read: {error}"
                raise layout.Unreadable(message) from None
    return found


def _rows(text: str, token: str) -> Iterator[dict[str, str]]:
    """Rows are told apart by counting, since a name may begin with a newline."""
    *cells, rest = text.split(f"~{token}~")
    if rest.strip() or len(cells) % len(COLUMNS):
        raise layout.Unreadable(f"its output ends within a record: {rest[-80:]!r}")
    for first in range(0, len(cells), len(COLUMNS)):
        number, *others = cells[first : first + len(COLUMNS)]
        yield dict(zip(COLUMNS, [number.strip(), *others], strict=True))


def _past_try(row: Mapping[str, str], state: str) -> PastTry:
    columns = dict.fromkeys(queue.COLUMNS, "") | {
        theirs: row[name] for name, theirs in AS_IN_SQUEUE.items()
    }
    columns["NodeList"] = row["NodeList"].removeprefix("None assigned")
    columns |= {"State": "PREEMPTED" if state in INTERRUPTED else state, "PriorityLong": "0"}
    entry = queue.read_row(columns)
    if state in INTERRUPTED:
        entry = entry._replace(ending=queue.Ending(entry.ending.at, detail=INTERRUPTED[state]))
    if task := _TASK.fullmatch(row["JobID"]):
        entry = entry._replace(label=task[0], array=int(task[1]), task=int(task[2]))
    return PastTry(
        entry=entry,
        is_interrupted=state in INTERRUPTED,
        eligible_at=values.moment(row["Eligible"]),
        cpus=values.count(row["NCPUS"]),
        gpus=values.gpus(row["AllocTRES"]),
        elapsed_s=int(row["ElapsedRaw"]),
        cpu_time_s=values.seconds(row["TotalCPU"]) or None,  # Slurm says 0 if it measured nothing.
    )
