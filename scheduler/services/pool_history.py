"""Samples each pool once a minute, since a job's reason is not kept once it has changed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from scheduler.engine.words import RESOURCES
from scheduler.models import Pool, PoolHour
from scheduler.queries import load, queue_counts
from scheduler.queries.queue_counts import QueueGroup

INTERVAL_S = 60


class Sample(NamedTuple):
    """A pool at one moment, with the fields of `PoolHour`."""

    held: Mapping[str, float]
    offered: Mapping[str, float]
    waited: Mapping[str, float]
    short: Mapping[str, float]


def sample_pools() -> None:
    for pool in Pool.objects.select_related("cluster"):
        if pool.paused or (pool.cluster and pool.cluster.is_stale):
            continue  # Its rows are as they were last seen.
        sample, now = _sample(pool), timezone.now()
        start, last = now.replace(minute=0, second=0, microsecond=0), _latest(pool.hours.all())
        hour = last if last and last.start == start else PoolHour(pool=pool, start=start)
        # After a gap, nothing is known of the time between.
        since_s = (now - last.sampled_at).total_seconds() if last else INTERVAL_S
        if since_s > 0:
            add(hour, sample, now, since_s if since_s < 5 * INTERVAL_S else INTERVAL_S)
            hour.save()


def add(hour: PoolHour, sample: Sample, at: datetime, seconds: float) -> None:
    """Count the sample for so many seconds, without saving."""
    hour.sampled_at, hour.watched_s = at, hour.watched_s + seconds
    hour.max_queued = max(hour.max_queued, round(sum(sample.waited.values())))
    for field, amounts in sample._asdict().items():
        sums = getattr(hour, field)
        for name, amount in amounts.items():
            sums[name] = round(sums.get(name, 0) + amount * seconds, 1)


def _latest(hours: QuerySet[PoolHour]) -> PoolHour | None:
    return hours.order_by("start").last()


def _sample(pool: Pool) -> Sample:
    [pool_load] = load.of_pools([pool], groups := queue_counts.count(pool))
    return Sample(
        held={gauge.resource: gauge.used for gauge in pool_load.gauges},
        offered={gauge.resource: gauge.total for gauge in pool_load.gauges},
        waited={wait.code: wait.jobs for wait in queue_counts.waits(groups)},
        short=_short(pool, [group for group in groups if group.in_line], pool_load.gauges),
    )


def _short(pool: Pool, in_line: Sequence[QueueGroup], gauges: Sequence[load.Gauge]) -> Counter[str]:
    """Count the jobs by what they lack. One that only waits its turn lacks what the first does."""
    found = Counter[str]()
    if not in_line or not (first := pool.jobs.in_line().in_queue_order(pool).listed().first()):
        return found
    reasons = pool.reasons.values_list("pk", "figures__shortages__0__resource")
    lacked: dict[int | None, str] = {
        pk: resource for pk, resource in reasons if resource in RESOURCES
    }
    usual = lacked.get(first.reason_id)
    if not pool.kind.places_jobs:  # An outside system does not say, so the fullest is blamed.
        asked_for = [gauge for gauge in gauges if getattr(first, gauge.resource)]
        fullest = max(asked_for, key=lambda gauge: gauge.used / gauge.total, default=None)
        usual = fullest.resource if fullest and fullest.used else None
    for group in in_line:
        if resource := lacked.get(group.reason_id, usual):
            found[resource] += group.jobs
    return found
