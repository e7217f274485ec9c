"""A pool's queue, cut down to what a chart can show."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from django.contrib.auth.models import User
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
    viewer: User
    tiers: Sequence[Tier]
    """From the top. If there are too many, the last stands for all the lower ones."""
    aside: Tier | None
    layers: Sequence[Tier]
    """Each blocks the next. Under the strict policy, these are the tiers."""

    @classmethod
    def of(cls, pool: Pool, viewer: User) -> Self:
        queued = Job.objects.filter(pool=pool).queued().seen_by(viewer)
        line = queued.in_line().filter(slurm=None) if pool.is_slurm else queued.in_line()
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
        aside = _tier(pool, "Set aside", "", queued.filter(reason__in_line=False))
        found_tiers = list(filter(None, tiers))
        layers = found_tiers if pool.is_strict else _first_and_held_back(pool, line)
        if pool.is_slurm:
            in_slurm = _in_slurm(pool, queued.in_line().filter(slurm__isnull=False))
            found_tiers = layers = in_slurm + found_tiers
        return cls(pool, viewer, found_tiers, aside, layers)

    @property
    def is_tiered(self) -> bool:
        """Whether no job may start before those of the tier above."""
        return self.pool.is_strict and not self.pool.is_slurm

    @property
    def first(self) -> Job | None:
        return self.tiers[0].jobs[0] if self.tiers else None

    def url(self, tier: Tier) -> str:
        return f"{self.pool.get_absolute_url()}?state=queued&{tier.query}#jobs"


def hover(job: Job) -> str:
    lines = [f"{job.shown_owner}, {size(job)}"]
    lines += textwrap.wrap(why.message, 48, max_lines=4) if (why := job.shown_reason) else []
    return "<br>".join([f"<b>{charts.text(str(job), 48)}</b>", *map(charts.text, lines)])


def _first_and_held_back(pool: Pool, line: JobQuerySet) -> list[Tier]:
    code = "reservation" if pool.policy == Policy.BACKFILL else "turn"
    first = line.filter(pk__in=list(line.in_turn(pool).values_list("pk", flat=True)[:1]))
    behind = _tier(pool, "Held back", f"reason={code}", line.filter(reason__code=code))
    return list(filter(None, [_tier(pool, "First in line", "", first), behind]))


def _in_slurm(pool: Pool, line: JobQuerySet) -> list[Tier]:
    """Slurm's priorities may all differ, so its line is parted by what its jobs wait for."""
    first = _tier(pool, "Next in Slurm", "reason=resources", line.filter(reason__code="resources"))
    rest = _tier(pool, "Later in Slurm", "", line.exclude(reason__code="resources"))
    return list(filter(None, [first, rest]))


def _tier(pool: Pool, label: str, query: str, jobs: JobQuerySet) -> Tier | None:
    """None if it is empty, as it may have become since the levels were read."""
    sums = jobs.aggregate(count=Count("pk"), oldest=Min("submitted_at"), newest=Max("submitted_at"))
    first = list(jobs.listed().in_turn(pool)[:MOST_JOBS]) if sums["count"] else []
    return Tier(label, query, jobs=first, **sums) if first else None
