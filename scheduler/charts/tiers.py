"""A pool's queue, cut down to what a chart can show."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from django.contrib.auth.models import User

from core import charts
from scheduler.engine.policies import POLICIES
from scheduler.models import Job, Pool
from scheduler.models.jobs import JobQuerySet
from scheduler.queries.queue_counts import QueueGroup
from scheduler.templatetags.jobs import size

MAX_TIERS = 8
MAX_JOBS = 30
JOBS_OF_A_LARGE_TIER = 5


@dataclass(frozen=True)
class Tier:
    """A row of a chart: the jobs of one priority, or that wait for the same kind of thing."""

    label: str
    query: str
    """The query string that finds its jobs in the pool's table."""
    count: int
    oldest: datetime
    newest: datetime
    job_ids: Sequence[int]
    """The first of its jobs, which are drawn."""
    jobs: Sequence[Job] = ()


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
    def of(cls, pool: Pool, viewer: User, groups: Sequence[QueueGroup]) -> Self:
        part = _Part(pool, Job.objects.filter(pool=pool).queued(), groups)
        line = part.where(lambda group: group.in_line and not group.external)
        tiers = list(filter(None, _by_priority(line)))
        layers = tiers if pool.is_strict else list(filter(None, _first_and_held_back(line)))
        if not pool.kind.places_jobs:
            tiers = layers = [*filter(None, _handed_over(part)), *tiers]
        aside = part.where(lambda group: group.code and not group.in_line).tier("Set aside")

        drawn = {n for tier in (*tiers, *layers, aside) if tier for n in tier.job_ids}
        found = part.jobs.listed().seen_by(viewer).in_bulk(drawn)

        def filled(*some: Tier | None) -> list[Tier]:
            """Give the tiers their jobs, and drop those that have emptied meanwhile."""
            jobs = ((t, [found[n] for n in t.job_ids if n in found]) for t in some if t)
            return [replace(tier, jobs=own) for tier, own in jobs if own]

        return cls(pool, viewer, filled(*tiers), next(iter(filled(aside)), None), filled(*layers))

    @property
    def is_tiered(self) -> bool:
        """Whether no job may start before those of the tier above."""
        return self.pool.is_strict and self.pool.kind.places_jobs

    @property
    def first(self) -> Job | None:
        return self.tiers[0].jobs[0] if self.tiers else None

    def url(self, tier: Tier) -> str:
        return f"{self.pool.get_absolute_url()}?state=queued&{tier.query}#jobs"


def hover(job: Job) -> str:
    lines = [f"{job.shown_owner}, {size(job)}"]
    lines += textwrap.wrap(why.message, 48, max_lines=4) if (why := job.shown_reason) else []
    return "<br>".join([f"<b>{charts.text(str(job), 48)}</b>", *map(charts.text, lines)])


@dataclass(frozen=True)
class _Part:
    """Some of the queue: its jobs, and the groups that count them."""

    pool: Pool
    jobs: JobQuerySet
    groups: Sequence[QueueGroup]

    def where(self, has_the_reason: Callable[[QueueGroup], object]) -> Self:
        groups = list(filter(has_the_reason, self.groups))
        jobs = self.jobs.filter(reason__in={group.reason_id for group in groups})
        return replace(self, jobs=jobs, groups=groups)

    def between(self, lowest: int, highest: int) -> Self:
        groups = [group for group in self.groups if lowest <= group.priority <= highest]
        jobs = self.jobs.filter(effective_priority__range=(lowest, highest))
        return replace(self, jobs=jobs, groups=groups)

    def tier(self, label: str, query: str = "") -> Tier | None:
        if not (count := sum(group.jobs for group in self.groups)):
            return None
        drawn = count if count <= MAX_JOBS else JOBS_OF_A_LARGE_TIER
        first = list(self.jobs.in_queue_order(self.pool).values_list("pk", flat=True)[:drawn])
        oldest, newest = (
            min(group.oldest for group in self.groups),
            max(group.newest for group in self.groups),
        )
        return Tier(label, query, count, oldest, newest, first)


def _by_priority(line: _Part) -> Iterator[Tier | None]:
    levels = sorted({group.priority for group in line.groups}, reverse=True)
    for level in levels[: MAX_TIERS - (len(levels) > MAX_TIERS)]:
        yield line.between(level, level).tier(f"Priority {level}", f"priority={level}")
    if len(levels) > MAX_TIERS:
        top = levels[MAX_TIERS - 1]
        yield line.between(levels[-1], top).tier(f"{top} or less")


def _first_and_held_back(line: _Part) -> Iterator[Tier | None]:
    for pk, submitted_at in line.jobs.in_queue_order(line.pool).values_list("pk", "submitted_at")[
        :1
    ]:
        yield Tier("First in line", "", 1, submitted_at, submitted_at, [pk])
    code = POLICIES[line.pool.policy].held_back_code
    yield line.where(lambda group: group.code == code).tier("Held back", f"reason={code}")


def _handed_over(queue: _Part) -> Iterator[Tier | None]:
    """Split the outside system's queue by what its jobs wait for. Its priorities may all differ."""
    system = queue.pool.kind.system
    line = queue.where(lambda group: group.in_line and group.external)
    yield line.where(lambda group: group.code == "resources").tier(
        f"Next in {system}", "reason=resources"
    )
    yield line.where(lambda group: group.code != "resources").tier(f"Later in {system}")
