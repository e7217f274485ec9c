"""A pool's last days, from its hourly samples."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from scheduler.models import Pool, PoolHour

DEFAULT_DAYS, MAX_DAYS = 30, 3650
HOUR_S, MAX_STEPS = 3600, 120


class Step(NamedTuple):
    """Means over the time that was watched, with resources by name."""

    start: datetime
    held: dict[str, float]
    offered: dict[str, float]
    queued: float
    max_queued: int


@dataclass(frozen=True)
class PoolHistory:
    step_s: int
    steps: list[Step]
    """A step in which no sample was taken is left out."""
    watched_hours: float
    in_use: dict[str, float]
    """For each resource, the share of what was offered that jobs held."""
    hours_by_reason: dict[str, float]
    hours_by_short_resource: dict[str, float]


def of(pool: Pool, days: int) -> PoolHistory:
    since = timezone.now() - timedelta(days=days)
    hours = list(pool.hours.filter(start__gte=since).order_by("start"))
    span_h = (hours[-1].start - hours[0].start) / timedelta(hours=1) if hours else 0
    step_s = HOUR_S * max(math.ceil(span_h / MAX_STEPS), 1)
    by_step = defaultdict(list)
    for hour in hours:
        by_step[hour.start.timestamp() // step_s * step_s].append(hour)
    held, offered = _sum(h.held for h in hours), _sum(h.offered for h in hours)
    return PoolHistory(
        step_s=step_s,
        steps=[_step(start, some) for start, some in by_step.items()],
        watched_hours=sum(hour.watched_s for hour in hours) / HOUR_S,
        in_use={name: held.get(name, 0) / total for name, total in offered.items() if total},
        hours_by_reason=_sum((hour.waited for hour in hours), HOUR_S),
        hours_by_short_resource=_sum((hour.short for hour in hours), HOUR_S),
    )


def _step(start: float, hours: Sequence[PoolHour]) -> Step:
    watched_s = sum(hour.watched_s for hour in hours)
    return Step(
        start=datetime.fromtimestamp(start, UTC),
        held=_sum((hour.held for hour in hours), watched_s),
        offered=_sum((hour.offered for hour in hours), watched_s),
        queued=sum(sum(hour.waited.values()) for hour in hours) / watched_s,
        max_queued=max(hour.max_queued for hour in hours),
    )


def _sum(parts: Iterable[Mapping[str, float]], divisor: float = 1) -> dict[str, float]:
    """Add up by name, and put the largest first."""
    sums = Counter[str]()
    for part in parts:
        sums.update(part)
    return {name: total / divisor for name, total in sums.most_common()}
