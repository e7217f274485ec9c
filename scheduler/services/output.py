"""Storing what jobs print: the head and the tail, up to a limit."""

from django.conf import settings

from scheduler.models import Attempt

# A job that prints a line a second would otherwise make a row a second.
MERGE_BELOW = 32 * 1024


def limit_for(attempt: Attempt) -> int:
    parts = 1 if attempt.external else attempt.job.nodes
    return max(int(settings.SHUNTER_MAX_OUTPUT_MB * 2**20) // parts, 1024)


def append(attempt: Attempt, start: int, data: bytes) -> None:
    """Store output from an offset on, skipping what is stored. The caller locks the attempt."""
    known = max(attempt.output_size - start, 0)
    start, data = start + known, data[known:]
    if not data:
        return
    half, end = limit_for(attempt) // 2, start + len(data)
    _store(attempt, start, data[: max(half - start, 0)], may_merge=True)
    _store(attempt, max(start, half), data[max(half - start, 0) :], may_merge=start > half)
    if end > 2 * half:
        _delete_range(attempt, half, end - half)
    attempt.output_size = end
    attempt.save(update_fields=["output_size"])


def _store(attempt: Attempt, start: int, data: bytes, *, may_merge: bool) -> None:
    if not data:
        return
    small = attempt.chunks.filter(start__gt=start - MERGE_BELOW, end=start)
    if may_merge and start and (last := small.first()):
        last.data, last.end = bytes(last.data) + data, start + len(data)
        last.save(update_fields=["data", "end"])
    else:
        attempt.chunks.create(start=start, end=start + len(data), data=data)


def _delete_range(attempt: Attempt, start: int, end: int) -> None:
    middle = attempt.chunks.filter(start__gte=start, start__lt=end)
    middle.filter(end__lte=end).delete()
    if straddler := middle.first():
        straddler.data, straddler.start = bytes(straddler.data)[end - straddler.start :], end
        straddler.save(update_fields=["data", "start"])
