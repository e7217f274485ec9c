"""Reading back what a job printed."""

import re
from collections.abc import Iterator

from scheduler.models import Attempt, Job

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_LAST_LINES_BYTES = 4096


def read(job: Job, last: int | None = None) -> bytes:
    """Return the stored output, or each node's last so many bytes. A note marks any gap."""
    may_be_idle = job.runs_once or job.is_adopted
    attempts = [a for a in job.attempts.all() if a.output_size or not (a.rank and may_be_idle)]
    parts: list[bytes] = []
    for attempt in attempts:
        if len(attempts) > 1:
            which = f"try {attempt.try_number} on " if job.try_number > 1 else ""
            parts.append(b"\n" * bool(parts) + f"==> {which}{attempt.node_name} <==\n".encode())
        parts += _pieces(attempt, max(attempt.output_size - last, 0) if last else 0)
    return b"".join(parts)


def read_from(attempt: Attempt, offset: int) -> bytes:
    """Return one attempt's output from an offset on, for whoever follows a job."""
    return b"".join(_pieces(attempt, offset))


def last_lines(job: Job, count: int) -> str:
    """Return the last lines that its latest try printed, on the node where it went wrong if any."""
    printed = [each for each in job.attempts.all() if each.output_size and not each.superseded]
    if not printed:
        return ""
    attempt = min(printed, key=lambda each: (bool(each.stop_cause), each.outcome != job.state))
    tail = read_from(attempt, max(attempt.output_size - _LAST_LINES_BYTES, 0))
    return "\n".join(as_on_a_terminal(tail).rstrip().split("\n")[-count:])


def as_on_a_terminal(output: bytes) -> str:
    """Drop colour codes, and keep only the last state of each progress bar."""
    lines = _ESCAPES.sub("", output.decode(errors="replace")).split("\n")
    return "\n".join(_CONTROLS.sub("", line.rstrip("\r").rpartition("\r")[2]) for line in lines)


def _pieces(attempt: Attempt, position: int) -> Iterator[bytes]:
    size = attempt.output_size  # More may come while this reads.
    chunks = attempt.chunks.filter(end__gt=position, start__lt=size).order_by("start")
    for start, end, data in chunks.values_list("start", "end", "data"):
        if start > position:
            gap = f"{start - position:,} bytes are left out here"
            yield f"\n[{gap}. There is more {_where(attempt)}.]\n".encode()
        yield bytes(data)[max(position - start, 0) : size - start]
        position = end
    if position < size:
        yield f"[Its output has expired here. It may still be {_where(attempt)}.]\n".encode()


def _where(attempt: Attempt) -> str:
    return attempt.job.pool.kind.output_location(attempt)
