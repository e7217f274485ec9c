"""Snapshots for looking ahead. They hold the front of the queue, however long that is."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q

from core.batches import batches
from scheduler import engine
from scheduler.engine.snapshot import NEVER
from scheduler.models import Forecast, Job, Pool
from scheduler.queries.snapshots.cache import QueueCache
from scheduler.queries.snapshots.jobs import of_rows
from scheduler.queries.snapshots.pools import build_snapshot

# Time, or the end of another job, lifts these reasons.
PASSING = ("array", "dependency", "not_before", "quota")


class Front(NamedTuple):
    snapshot: engine.Snapshot
    is_cut: bool


def front(pool: Pool, now: datetime, also: engine.Job | None = None) -> Front:
    """`also` is queued too, in place of any job with its id."""
    depth, queued = settings.SHUNTER_FORECAST_DEPTH, Job.objects.filter(pool=pool).queued()
    kinds = Q(reason__in_line=True) | Q(reason=None), Q(reason__code__in=PASSING)
    lots = [of_rows(queued.filter(kind).in_queue_order(pool)[: depth + 1]) for kind in kinds]
    jobs = {job.id: job for lot in lots for job in lot[:depth]} | ({also.id: also} if also else {})
    queue = sorted(jobs.values(), key=lambda job: (job.submitted_at, job.id))
    running = QueueCache().running(pool)
    # A cycle may have started some since the queue was read.
    started = {each.job.id for each in running}
    snapshot = build_snapshot(pool, now, [job for job in queue if job.id not in started], running)
    awaited = {**snapshot.awaited, **dict(_elsewhere(pool, snapshot))}
    return Front(replace(snapshot, awaited=awaited), any(len(lot) > depth for lot in lots))


def _elsewhere(pool: Pool, snapshot: engine.Snapshot) -> Iterator[tuple[int, engine.Awaited]]:
    """When the awaited jobs of other pools are expected to end."""
    limited = Job.objects.active().exclude(pool=pool).exclude(time_limit_s=None)
    columns = ("pk", "pool", "state", "started_at", "time_limit_s")
    rows = [
        r for n in batches(snapshot.awaited) for r in limited.filter(pk__in=n).values_list(*columns)
    ]
    forecasts = Forecast.objects.filter(pool__in={row[1] for row in rows})
    expected = {n: at for each in forecasts for n, at in each.starts.items()} if rows else {}
    for pk, _, state, started_at, limit in rows:
        start = started_at.timestamp() if started_at else expected.get(str(pk), NEVER)
        if start < NEVER:
            yield pk, engine.Awaited(state, start + limit)
