"""Stores the usage of ended jobs, so that it outlives them and a year of it is quick to read.

It is done afterwards and in batches, so that it adds nothing to a job's ending.
"""

import time
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from core import sql
from core.batches import batches
from scheduler.models import Attempt, Job, Pool, UsageRecord, UsageTotal
from scheduler.models.validators import DAY_S
from scheduler.queries.usage import tries
from scheduler.queries.usage.records import SPANS, Amounts, Record, Vector, new_sums

BATCH_SIZE = 500
DELAY = timedelta(minutes=5)
"""By then a job's last samples have come."""
TOTAL_KEY = ("by", "span_s", "start", "pool_id", "name")


def store_due(timeout_s: float = 10) -> None:
    """Store each job that is due. What does not fit in the time is left for the next call."""
    deadline, now = time.monotonic() + timeout_s, timezone.now()
    for pool in Pool.objects.select_related("cluster"):
        due = _due(pool, now).order_by("finished_at").values_list("pk", flat=True)
        for job_ids in batches(list(due[: 400 * BATCH_SIZE]), BATCH_SIZE):
            if time.monotonic() > deadline:
                return
            store(job_ids, tries.of_jobs(job_ids, now))


def store(job_ids: Sequence[int], records: Iterable[Record]) -> None:
    """Store the jobs' records, unless another worker has done so for any of them."""
    parts = [part for record in records for _, part in record.cut_every(DAY_S)]
    rows, totals = [_row(part._asdict(), part.amounts) for part in parts], _totals(parts)
    with transaction.atomic():
        pending = Job.objects.filter(pk__in=job_ids, usage_pending=True)
        if len(pending.select_for_update(no_key=True, skip_locked=True).values("pk")) < len(
            job_ids
        ):
            return
        sql.update_all(Job, job_ids, usage_pending=False)
        sql.insert_without_ids(UsageRecord, rows)
        sql.add_up(UsageTotal, totals, key=TOTAL_KEY)


def _due(pool: Pool, now: datetime) -> QuerySet[Job]:
    """Return the jobs of which nothing more is expected, from a node or from Slurm's accounting."""
    cutoff = min(now - DELAY, pool.cluster.history_settled_until(now) if pool.cluster else now)
    ended = pool.jobs.filter(usage_pending=True, final=True, finished_at__lt=cutoff)
    return ended.exclude(Exists(Attempt.objects.unsettled().filter(job=OuterRef("pk"))))


def _totals(records: Sequence[Record]) -> list[sql.Row]:
    sums = new_sums()
    for by, spans in SPANS.items():
        finest = new_sums()
        for record in records:
            for start, part in record.cut_every(min(spans)):
                for name, amounts in part.shares(by):
                    finest[start, part.pool_id, name] += amounts
        for (start, pool_id, name), amounts in finest.items():
            for span_s in spans:
                sums[by.value, span_s, start // span_s * span_s, pool_id, name] += amounts
    # In one order, so that two workers cannot deadlock.
    return [_row(dict(zip(TOTAL_KEY, key, strict=True)), sums[key]) for key in sorted(sums)]


def _row(fields: dict[str, Any], amounts: Vector) -> sql.Row:
    fields.pop("amounts", None)
    return fields | Amounts._make(amounts.tolist())._asdict()
