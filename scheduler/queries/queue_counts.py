"""A pool's queue, counted in one pass. What a page says of the whole queue is summed from it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, Max, Min

from scheduler.executors.slurm.formats.reasons import NAME as SLURM
from scheduler.models import Pool


class QueueGroup(NamedTuple):
    """The jobs that share a reason and a priority. Those that have just come have no reason."""

    reason_id: int | None
    priority: int
    jobs: int
    oldest: datetime
    newest: datetime
    code: str = ""
    in_line: bool = False
    external: bool = False


class Wait(NamedTuple):
    code: str
    jobs: int
    since: datetime


def take(pool: Pool) -> list[QueueGroup]:
    groups = pool.jobs.queued().values_list("reason", "effective_priority")
    sums = list(groups.annotate(Count("pk"), Min("submitted_at"), Max("submitted_at")))
    rows = pool.reasons.values_list("pk", "code", "in_line", "scheduler")
    reasons = {pk: (code, in_line, by == SLURM) for pk, code, in_line, by in rows}
    return [QueueGroup(*row, *reasons.get(row[0], ())) for row in sums]


def waits(lots: Iterable[QueueGroup]) -> list[Wait]:
    """By the reason's code, the commonest first."""
    by_code = defaultdict(list)
    for lot in lots:
        by_code[lot.code].append(lot)
    found = (
        Wait(code, sum(lot.jobs for lot in some), min(lot.oldest for lot in some))
        for code, some in by_code.items()
    )
    return sorted(found, key=lambda wait: (-wait.jobs, wait.code))
