"""A pool's queue, counted in one pass. What a page says of the whole queue is summed from it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, Max, Min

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


def count(pool: Pool) -> list[QueueGroup]:
    groups = pool.jobs.queued().values_list("reason", "effective_priority")
    sums = list(groups.annotate(Count("pk"), Min("submitted_at"), Max("submitted_at")))
    rows = pool.reasons.values_list("pk", "code", "in_line", "scheduler", named=True)
    reasons = {r.pk: (r.code, r.in_line, r.scheduler == pool.kind.system) for r in rows}
    return [
        QueueGroup(reason_id, priority, jobs, oldest, newest, *reasons.get(reason_id, ()))
        for reason_id, priority, jobs, oldest, newest in sums
    ]


def waits(groups: Iterable[QueueGroup]) -> list[Wait]:
    """Sum the groups by their reason's code, the commonest first."""
    by_code = defaultdict(list)
    for group in groups:
        by_code[group.code].append(group)
    found = (
        Wait(code, sum(group.jobs for group in some), min(group.oldest for group in some))
        for code, some in by_code.items()
    )
    return sorted(found, key=lambda wait: (-wait.jobs, wait.code))
