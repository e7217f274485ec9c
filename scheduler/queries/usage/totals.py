"""Sums a period from the coarsest totals that fit in it, and from records at its edges."""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from django.db.models import Max, Sum
from django.utils import timezone

from scheduler.models import Job, UsageRecord, UsageTotal
from scheduler.queries.usage import tries
from scheduler.queries.usage.periods import Period
from scheduler.queries.usage.records import DAY_S, SPANS, Amounts, By, Record, Vector, new_sums

MAX_PENDING = 50_000
RAW = 0
"""The span of a stretch that no total fits in."""


class Totals:
    """Some pools' usage in a period: what is stored, and that of the jobs still to be stored."""

    def __init__(self, period: Period, pool_ids: Collection[int]) -> None:
        self.period, self.pool_ids, self._version = period, pool_ids, _last_record()
        jobs = Job.objects.filter(usage_pending=True, pool__in=pool_ids)
        jobs = jobs.exclude(finished_at__lt=datetime.fromtimestamp(period.ends[0], UTC))
        job_ids = list(jobs.values_list("pk", flat=True)[: MAX_PENDING + 1])
        self.lacks_jobs = len(job_ids) > MAX_PENDING
        self._pending = list(tries.of_jobs(job_ids[:MAX_PENDING], timezone.now()))
        self._records = cache(self._read_records)

    @property
    def is_consistent(self) -> bool:
        """Whether no job has been stored since this began to read, and so may count twice."""
        return _last_record() == self._version

    def by_name(self, by: By) -> dict[tuple[int, str], Vector]:
        """Return the amounts by pool id and name."""
        sums = new_sums()
        for pool_id, name, *amounts in self._stored(by, SPANS[by], "pool", "name"):
            sums[pool_id, name] += amounts
        for _, record in self._unsummed(SPANS[by], self.period.ends):
            for name, share in record.shares(by):
                sums[record.pool_id, name] += share
        return sums

    def by_interval(self, starts: Sequence[float]) -> list[Vector]:
        """Return the amounts from each of the times to the next. The first begins the period."""
        spans = [span for span in SPANS[By.POOL] if all(at % span == 0 for at in starts[1:])]
        sums = new_sums()
        for start, *amounts in self._stored(By.POOL, spans, "start"):
            sums[starts[bisect_right(starts, start) - 1]] += amounts
        for start, record in self._unsummed(spans, [*starts, self.period.ends[1]]):
            sums[start] += record.amounts
        return [sums[start] for start in starts]

    def _stored(self, by: By, spans: Sequence[int], *columns: str) -> Iterator[Any]:
        totals = UsageTotal.objects.filter(by=by, pool__in=self.pool_ids)
        for span_s, start, end in _cover(self.period.ends, spans):
            if span_s != RAW:
                rows = totals.filter(span_s=span_s, start__gte=start, start__lt=end)
                yield from rows.values_list(*columns).annotate(*map(Sum, Amounts._fields))

    def _unsummed(
        self, spans: Sequence[int], edges: Sequence[float]
    ) -> Iterator[tuple[float, Record]]:
        """Yield what `_stored` leaves out for these spans, cut at the edges."""
        left_over = (ends for span_s, *ends in _cover(self.period.ends, spans) if span_s == RAW)
        for record in chain(self._pending, *(self._records(*ends) for ends in left_over)):
            yield from record.cut(edges)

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
