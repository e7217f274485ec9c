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
from scheduler.queries.snapshots import of_rows
from scheduler.queries.snapshots.pools import build_snapshot
from scheduler.queries.snapshots.running import RunningCache


class Front(NamedTuple):
    snapshot: engine.Snapshot
    is_cut: bool


def front(pool: Pool, now: datetime, also: engine.Job | None = None) -> Front:
    """Read the front of the pool's queue. `also` is queued too, in place of any job with its id."""
    depth, queued = settings.SHUNTER_FORECAST_DEPTH, Job.objects.filter(pool=pool).queued()
    transient = [each.code for each in engine.codes.all_codes() if each.transient]
    kinds = Q(reason__in_line=True) | Q(reason=None), Q(reason__code__in=transient)
    parts = [of_rows(queued.filter(kind).in_queue_order(pool)[: depth + 1]) for kind in kinds]
    jobs = {job.id: job for part in parts for job in part[:depth]} | (
        {also.id: also} if also else {}
    )
    queue = sorted(jobs.values(), key=lambda job: (job.submitted_at, job.id))
    running = RunningCache().read(pool)
    # A cycle may have started some since the queue was read.
    started = {each.job.id for each in running}
    snapshot = build_snapshot(pool, now, [job for job in queue if job.id not in started], running)
    awaited = {**snapshot.awaited, **dict(_elsewhere(pool, snapshot))}
    return Front(replace(snapshot, awaited=awaited), any(len(part) > depth for part in parts))


def _elsewhere(pool: Pool, snapshot: engine.Snapshot) -> Iterator[tuple[int, engine.Awaited]]:
    """Yield when the awaited jobs of other pools are expected to end."""
    limited = Job.objects.active().exclude(pool=pool).exclude(time_limit_s=None)
    columns = ("pk", "pool", "state", "started_at", "time_limit_s")
    rows = [
        r
        for n in batches(snapshot.awaited)
        for r in limited.filter(pk__in=n).values_list(*columns, named=True)
    ]
    forecasts = Forecast.objects.filter(pool__in={row.pool for row in rows})
    expected = {n: at for each in forecasts for n, at in each.starts.items()} if rows else {}
    for row in rows:
        start = row.started_at.timestamp() if row.started_at else expected.get(str(row.pk), NEVER)
        if start < NEVER:
            yield row.pk, engine.Awaited(row.state, start + row.time_limit_s)
