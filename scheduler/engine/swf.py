"""Reading a trace in the Standard Workload Format, plain or gzip."""

import gzip
import io
import re
import zlib
from typing import NamedTuple

import webencodings

from scheduler.engine.replay import Workload
from scheduler.engine.snapshot import Job, Node, Pool, Request, Snapshot

FIELDS = 18
MAX_VALUE = 10**12
MAX_BYTES = 256 << 20


class BadTrace(ValueError):
    pass


class Record(NamedTuple):
    """A line's first fields. An unknown one is -1."""

    number: float
    submitted: float
    waited: float
    ran: float
    allocated: float
    cpu_time: float
    memory: float
    requested: float
    limit: float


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
    for job_id, record in enumerate(sorted(records, key=lambda each: each.submitted), start=1):
        width = int(record.requested if record.requested > 0 else record.allocated)
        limit = int(record.limit)
        if 0 < width <= cpus and record.ran > 0 and limit > 0:
            request = requests.setdefault(width, Request(cpus=width))
            jobs.append(Job(job_id, request, submitted_at=record.submitted, time_limit_s=limit))
            run_times[job_id] = min(record.ran, limit)
    machine = Snapshot(0, Pool("trace", aging_cap=0), [Node("machine", cpus)])
    return Workload(machine, jobs, run_times, skipped=len(records) - len(jobs))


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
        record = Record._make(map(float, fields[: len(Record._fields)]))
    except ValueError:
        raise BadTrace(f"Line {number} has a field that is not a number.") from None
    if not all(abs(value) < MAX_VALUE for value in record):
        raise BadTrace(f"Line {number} has a number that is out of range.")
    return record
