"""A pool's queue, cut down to what a chart can show."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from django.db.models import Count, Max, Min

from core import charts
from scheduler.models import Job, Policy, Pool
from scheduler.models.jobs import JobQuerySet
from scheduler.templatetags.jobs import size

MOST_TIERS = 8
MOST_JOBS = 30


@dataclass(frozen=True)
class Tier:
    label: str
    query: str
    """Finds its jobs in the pool's table."""
    count: int
    oldest: datetime
    newest: datetime
    jobs: Sequence[Job]
    """The first of them."""


@dataclass(frozen=True)
class Queue:
    pool: Pool
    tiers: Sequence[Tier]
    """From the top. If there are too many, the last stands for all the lower ones."""
    aside: Tier | None
    layers: Sequence[Tier]
    """Each blocks the next. Under the strict policy, these are the tiers."""

    @classmethod
    def of(cls, pool: Pool) -> Self:
        line = Job.objects.filter(pool=pool).in_line()
        found = line.order_by("-effective_priority").values_list("effective_priority", flat=True)
        levels = list(found.distinct()[: MOST_TIERS + 1])
        tiers = [
            _tier(
                pool,
                f"Priority {level}",
                f"priority={level}",
                line.filter(effective_priority=level),
            )
            for level in levels[: MOST_TIERS - (len(levels) > MOST_TIERS)]
        ]
        if len(levels) > MOST_TIERS:
            level = levels[MOST_TIERS - 1]
            tiers.append(
                _tier(pool, f"{level} or less", "", line.filter(effective_priority__lte=level))
            )
        aside = Job.objects.filter(pool=pool).queued().filter(reason__in_line=False)
        found_tiers = list(filter(None, tiers))
        layers = found_tiers if pool.is_strict else _first_and_held_back(pool, line)
        return cls(pool, found_tiers, _tier(pool, "Set aside", "", aside), layers)

    @property
    def first(self) -> Job | None:
        return self.tiers[0].jobs[0] if self.tiers else None

    def url(self, tier: Tier) -> str:
        return f"{self.pool.get_absolute_url()}?state=queued&{tier.query}#jobs"


def hover(job: Job) -> str:
    lines = [f"{job.owner.username}, {size(job)}"]
    lines += textwrap.wrap(job.reason.message, 48, max_lines=4) if job.reason else []
    return "<br>".join([f"<b>{charts.text(str(job), 48)}</b>", *map(charts.text, lines)])


def _first_and_held_back(pool: Pool, line: JobQuerySet) -> list[Tier]:
    code = "reservation" if pool.policy == Policy.BACKFILL else "turn"
    first = line.filter(pk__in=list(line.in_turn(pool).values_list("pk", flat=True)[:1]))
    behind = _tier(pool, "Held back", f"reason={code}", line.filter(reason__code=code))
    return list(filter(None, [_tier(pool, "First in line", "", first), behind]))


def _tier(pool: Pool, label: str, query: str, jobs: JobQuerySet) -> Tier | None:
    """None if it is empty, as it may have become since the levels were read."""
    sums = jobs.aggregate(count=Count("pk"), oldest=Min("submitted_at"), newest=Max("submitted_at"))
    first = list(jobs.listed().in_turn(pool)[:MOST_JOBS]) if sums["count"] else []
    return Tier(label, query, jobs=first, **sums) if first else None
