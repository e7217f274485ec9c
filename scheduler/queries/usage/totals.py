"""Sums a period from the coarsest totals that fit in it, and from records at its edges."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
from django.db.models import Max, Q, Sum
from django.utils import timezone

from core.batches import batches
from scheduler.models import Job, UsageRecord, UsageTotal
from scheduler.models.validators import DAY_S
from scheduler.queries.usage import tries
from scheduler.queries.usage.periods import Period
from scheduler.queries.usage.records import SPANS, Amounts, By, Record, Vector, new_sums

MAX_PENDING = 50_000
RAW = 0
"""The span of a stretch that no total fits in."""


class Totals:
    """Some pools' usage in a period: what is stored, and that of the jobs still to be stored."""

    def __init__(self, period: Period, pool_ids: Collection[int]) -> None:
        self.period, self.pool_ids, self._version = period, pool_ids, _last_record()
        may_have_moved = Q(try_number__gt=1)
        jobs = Job.objects.filter(Q(pool__in=pool_ids) | may_have_moved, usage_pending=True)
        jobs = jobs.exclude(finished_at__lt=datetime.fromtimestamp(period.ends[0], UTC))
        job_ids = list(jobs.values_list("pk", flat=True)[: MAX_PENDING + 1])
        self.lacks_jobs = len(job_ids) > MAX_PENDING
        pending = tries.of_jobs(job_ids[:MAX_PENDING], timezone.now())
        self._pending = [record for record in pending if record.pool_id in pool_ids]
        self._records = cache(self._read_records)

    @property
    def is_consistent(self) -> bool:
        """Whether no job has been stored since this began to read, and so may count twice."""
        return _last_record() == self._version

    def by_name(self, by: By) -> dict[tuple[int, str], Vector]:
        """Return the amounts by pool id and name."""
        sums, edges = new_sums(), self.period.ends
        for pool_id, name, *amounts in self._stored(by, edges, "pool", "name"):
            sums[pool_id, name] += amounts
        for _, record in self._unsummed(by, edges):
            for name, share in record.shares(by):
                sums[record.pool_id, name] += share
        return sums

    def by_interval(self, starts: Sequence[float]) -> list[Vector]:
        """Return the amounts from each of the times to the next. The first begins the period."""
        sums, edges = new_sums(), [*starts, self.period.ends[1]]
        for start, *amounts in self._stored(By.POOL, edges, "start"):
            sums[starts[bisect_right(starts, start) - 1]] += amounts
        for start, record in self._unsummed(By.POOL, edges):
            sums[start] += record.amounts
        return [sums[start] for start in starts]

    def _stored(self, by: By, edges: Sequence[float], *columns: str) -> Iterator[Any]:
        """Yield the sums of the totals that lie wholly between two of the edges."""
        starts = defaultdict[int, list[int]](list)
        for span_s, start, end in self._stretches(by, edges):
            starts[span_s] += range(int(start), int(end), span_s) if span_s != RAW else []
        totals = UsageTotal.objects.filter(by=by, pool__in=self.pool_ids)
        for span_s in SPANS[by]:
            for some in batches(starts[span_s]):
                rows = totals.filter(span_s=span_s, start__in=some)
                yield from rows.values_list(*columns).annotate(*map(Sum, Amounts._fields))

    def _unsummed(self, by: By, edges: Sequence[float]) -> Iterator[tuple[float, Record]]:
        """Yield what `_stored` leaves out, cut at the edges."""
        left_over = (ends for span_s, *ends in self._stretches(by, edges) if span_s == RAW)
        for record in chain(self._pending, *(self._records(*ends) for ends in left_over)):
            yield from record.cut(edges)

    def _stretches(self, by: By, edges: Sequence[float]) -> Iterator[tuple[int, float, float]]:
        """Cover the time between each two edges, as far as anything can have been stored."""
        first, last = self._stored_days
        for start, end in pairwise(edges):
            yield from _cover([max(start, first), min(end, last)], SPANS[by])

    @cached_property
    def _stored_days(self) -> tuple[float, float]:
        starts = UsageRecord.objects.order_by("start").values_list("start", flat=True)
        first, last = (starts.first() or 0) // DAY_S, (starts.last() or 0) // DAY_S
        return first * DAY_S, (last + 1) * DAY_S

    def _read_records(self, start: float, end: float) -> list[Record]:
        rows = UsageRecord.objects.filter(
            pool__in=self.pool_ids, start__gte=start // DAY_S * DAY_S, start__lt=end, end__gte=start
        )
        columns = ("pool", "holder", "nodes", "start", "end", *Amounts._fields)
        whole = (Record._make([*row[:5], np.array(row[5:])]) for row in rows.values_list(*columns))
        return [part for record in whole for _, part in record.cut([start, end])]


def _cover(ends: Sequence[float], spans: Sequence[int]) -> Iterator[tuple[int, float, float]]:
    """Divide the time into stretches, each a whole number of the longest span that will fit."""
    start, end = ends
    if start >= end:
        return
    if not spans:
        yield RAW, start, end
        return
    span_s, *shorter = spans
    first, last = math.ceil(start / span_s) * span_s, math.floor(end / span_s) * span_s
    if first >= last:
        yield from _cover(ends, shorter)
        return
    yield span_s, first, last
    yield from _cover([start, first], shorter)
    yield from _cover([last, end], shorter)


def _last_record() -> int:
    return int(UsageRecord.objects.aggregate(last=Max("pk", default=0))["last"])
