"""Reading a trace in the Standard Workload Format, plain or gzip."""

import gzip
import io
import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import webencodings

from core.words import counted
from scheduler.engine.replay import Workload
from scheduler.engine.snapshot import Job, Node, Pool, Request, Snapshot

FIELDS, NUMBERS = 18, 11
USER, PROGRAM = 11, 13
MAX_VALUE = 10**12
MAX_BYTES = 256 << 20
PARTIAL = (2, 3, 4)
"""The statuses of a line for one stretch of a job that was swapped out or checkpointed."""


class BadTrace(ValueError):
    pass


class Record(NamedTuple):
    """What is read of a line. An unknown field is -1."""

    number: float
    submitted: float
    waited: float
    ran: float
    allocated: float
    cpu_time: float
    memory: float
    requested: float
    limit: float
    requested_memory: float
    status: float
    user: str
    program: str
    line: int


def read(content: bytes, *, max_bytes: int = MAX_BYTES, processors: int = 0) -> Workload:
    """Read a trace as a workload for one node, whose jobs have one priority and do not age."""
    sizes: dict[str, int] = {}
    records = []
    for number, line in enumerate(_text(content, max_bytes).splitlines(), start=1):
        if (line := line.strip()).startswith(";"):
            if size := re.match(r";\s*(MaxProcs|MaxNodes)\s*:\s*([0-9]{1,9})\b", line):
                sizes.setdefault(size[1], int(size[2]))
        elif line:
            records.append(_record(line, number))
    if not records:
        raise BadTrace("It has no job: every line is blank or a comment.")
    if not (cpus := processors or sizes.get("MaxProcs") or sizes.get("MaxNodes")):
        raise BadTrace("Its header does not say how large the machine is. Add “; MaxProcs: N”.")

    jobs, run_times, requests = [], {}, dict[int, Request]()
    skipped, without_limit, places = Counter[str](), 0, []
    for job_id, record in enumerate(sorted(_whole(records), key=lambda r: r.submitted), start=1):
        width = int(record.requested if record.requested > 0 else record.allocated)
        if cause := _why_skipped(record, width, cpus):
            skipped[cause] += 1
            continue
        without_limit += record.limit <= 0
        limit = math.ceil(record.limit if record.limit > 0 else record.ran)
        request = requests.setdefault(width, Request(cpus=width))
        job = Job(job_id, request, submitted_at=record.submitted, time_limit_s=limit)
        jobs.append(job._replace(owner=record.user, name=record.program))
        places.append((record.line, job_id, int(record.number)))
        run_times[job_id] = min(record.ran, limit)

    notes = [f"Skipped {counted(count, 'job')} {cause}." for cause, count in skipped.items()]
    if not jobs:
        raise BadTrace(" ".join(["It has no job that can be replayed.", *notes]))
    if without_limit:
        notes.append(
            f"The run time stands in for the requested time of {counted(without_limit, 'job')}. "
            "That flatters backfill, since real requests are seldom exact."
        )
    if partial := sum(record.status in PARTIAL for record in records):
        notes.append(f"Found {counted(partial, 'line')} for partial runs. Each job counts once.")
    machine = Snapshot(0, Pool("trace", aging_cap=0), [Node("machine", cpus)])
    numbers = {job_id: number for _, job_id, number in sorted(places)}
    return Workload(machine, jobs, run_times, skipped.total(), notes, numbers)


def _whole(records: Sequence[Record]) -> list[Record]:
    """Return a record for each job: its summary line, or else the sum of its partial runs."""
    whole = [record for record in records if record.status not in PARTIAL]
    summarised, joined = {record.number for record in whole}, dict[float, Record]()
    for part in records:
        if part.number not in summarised:
            so_far = joined.get(part.number, part._replace(ran=0))
            joined[part.number] = so_far._replace(ran=so_far.ran + max(part.ran, 0))
    return [*whole, *joined.values()]


def _why_skipped(record: Record, width: int, cpus: int) -> str:
    if record.submitted < 0:
        return "without a submit time"
    if record.ran <= 0:
        return "without a run time"
    if width <= 0:
        return "without a number of processors"
    return f"wider than the machine's {counted(cpus, 'CPU')}" if width > cpus else ""


def _text(content: bytes, max_bytes: int) -> str:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(max_bytes + 1)
        except (EOFError, OSError, zlib.error) as error:
            raise BadTrace(
                f"It begins as gzip does, but is damaged or cut short: {error}."
            ) from None
    if len(content) > max_bytes:
        raise BadTrace(f"Unpacked, it is over the limit of {max_bytes >> 20} MB.")
    # Only comments hold more than ASCII, so nothing is lost where a character is replaced.
    text, _ = webencodings.decode(content, "utf-8", errors="replace")
    if "\0" in text[:1000]:
        raise BadTrace("It has NUL bytes, so it is not text, or is UTF-16 with no byte-order mark.")
    return str(text)


def _record(line: str, number: int) -> Record:
    if len(fields := line.partition(";")[0].split()) != FIELDS:
        raise BadTrace(f"Line {number} should have {FIELDS} fields, and has {len(fields):,}.")
    try:
        values: list[Any] = list(map(float, fields[:NUMBERS]))
    except ValueError:
        raise BadTrace(f"Line {number} has a field that is not a number.") from None
    if not all(abs(value) < MAX_VALUE for value in values):
        raise BadTrace(f"Line {number} has a number that is out of range.")
    user, program = ("" if fields[n] == "-1" else fields[n] for n in (USER, PROGRAM))
    return Record._make([*values, user, program, number])
