"""Who blocks whom, read from the reasons that the last cycle stored."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self, cast

from django.contrib.auth.models import User
from django.db.models import Q

from core.batches import batches
from scheduler import executors
from scheduler.engine import codes
from scheduler.engine.policies.strict import is_behind_a_tier
from scheduler.models import Job, Pool, Reason
from scheduler.models.queue_order import queue_order


@dataclass(frozen=True)
class Step:
    """Some of the jobs at one remove from a blocked job, and how many there are."""

    jobs: Sequence[Job]
    count: int
    code: str
    """The code of the reason that names them."""
    inferred: bool

    @property
    def more(self) -> int:
        return self.count - len(self.jobs)


class _Link(NamedTuple):
    """A reason, without its lists of jobs."""

    pk: int
    pool_id: int
    key: str
    scheduler: str
    code: str
    figures: dict[str, object]
    behind: list[str]
    blocked_by_count: int

    @classmethod
    def of(cls, reason: Reason) -> Self:
        return cls._make(getattr(reason, name) for name in cls._fields)

    @property
    def has_mixed_blockers(self) -> bool:
        """Whether `running_blockers` may hold queued jobs, which its writer could not see."""
        return self.scheduler in executors.systems() or codes.get(self.code).mixed_blockers


def position(job: Job) -> int | None:
    """Return its place in the pool's queue, from 1. None if it is set aside, or not yet seen."""
    if not (job.reason and job.reason.in_line):
        return None
    terms = {f"term{n}": term for n, term in enumerate(queue_order(job.pool))}
    expressions = {name: term.expression for name, term in terms.items()}
    own: Any = Job.objects.filter(pk=job.pk).values(**expressions).get()
    ahead = Q(pk__in=[])
    for name, term in reversed(terms.items()):
        if own[name] is None:  # Nulls sort last.
            before, tied = Q(**{f"{name}__isnull": False}), Q(**{f"{name}__isnull": True})
        else:
            before = Q(**{f"{name}__{'gt' if term.descending else 'lt'}": own[name]})
            tied = Q(**{name: own[name]})
        ahead = before | (tied & ahead)
    return job.pool.jobs.in_line().alias(**expressions).filter(ahead).count() + 1


def blocker_ids(job: Job) -> list[int]:
    return _all_blockers([_Link.of(job.reason)]) if job.reason else []


def root_blockers(job: Job) -> list[int]:
    """Return the running jobs that it ultimately waits for."""
    links = [link for level in _levels(job) for link in level]
    ids = _blockers([link.pk for link in links], "running_blockers")
    if not any(link.has_mixed_blockers for link in links):
        return ids
    queued = {pk for pk, _ in _queued_among(ids)}
    return [job_id for job_id in ids if job_id not in queued]


def chain(
    job: Job, viewer: User, *, max_steps: int = 5, max_jobs: int = 6
) -> tuple[list[Step], int]:
    """Return its blockers, theirs and so on, and how many steps before the last two are cut."""
    levels = [kept for level in _levels(job) if (kept := [n for n in level if n.blocked_by_count])]
    skipped = max(len(levels) - max_steps, 0)
    if skipped:
        levels = levels[: max_steps - 2] + levels[-2:]
    blockers: list[tuple[list[int], int]] = []
    for level in levels:
        blockers.append(_heads(level, but={n for ids, _ in blockers for n in ids}))
    shown = [n for ids, _ in blockers for n in ids[:max_jobs]]
    jobs = Job.objects.listed().seen_by(viewer).filter(final=False).in_bulk(shown)
    steps = [
        Step(
            [jobs[n] for n in ids[:max_jobs] if n in jobs],
            total,
            level[0].code,
            any(n.figures.get("inferred") for n in level),
        )
        for (ids, total), level in zip(blockers, levels, strict=True)
    ]
    return [step for step in steps if step.jobs], skipped


def _levels(job: Job) -> Iterator[list[_Link]]:
    """Yield its reason, then those of the queued jobs that block it, and so on."""

    @cache
    def links_of(pool_id: int) -> dict[str, _Link]:
        rows = Reason.objects.filter(pool=pool_id).values_list(*_Link._fields)
        return {link.key: link for link in map(_Link._make, rows)}

    level = [_Link.of(job.reason)] if job.reason else []
    seen = {link.pk for link in level}
    while level:
        yield level
        keys = [(link.pool_id, key) for link in level for key in link.behind]
        if awaiting := [link.pk for link in level if link.has_mixed_blockers]:
            keys += [key for _, key in _queued_among(_blockers(awaiting, "running_blockers"))]
        found = (links_of(pool_id).get(key) for pool_id, key in dict.fromkeys(keys))
        level = [link for link in found if link and link.pk not in seen]
        seen.update(link.pk for link in level)


def _queued_among(ids: Iterable[int]) -> Iterator[tuple[int, tuple[int, str]]]:
    for some in batches(ids):
        rows = Job.objects.queued().filter(pk__in=some).values_list("pk", "pool", "reason__key")
        yield from ((pk, (pool_id, key)) for pk, pool_id, key in rows)


def _heads(level: Sequence[_Link], but: Set[int]) -> tuple[list[int], int]:
    if len(level) == 1:
        return _blockers([level[0].pk], "blocked_by"), level[0].blocked_by_count
    # In an outside system's queue each job is behind all before it, so most would be named again.
    ids = [n for n in _all_blockers(level) if n not in but]
    return ids, len(ids)


def _all_blockers(links: Sequence[_Link]) -> list[int]:
    ids = dict.fromkeys(_blockers([link.pk for link in links], *Reason.LONG_FIELDS))
    # A large tier is not listed in the row of those behind it, which each arrival would rewrite.
    behind_tiers = (link for link in links if is_behind_a_tier(link.scheduler, link.code))
    large = (link for link in behind_tiers if link.blocked_by_count > Reason.SHOWN)
    for pool_id, priority in {(link.pool_id, link.figures["tier_above"]): None for link in large}:
        pool = Pool.objects.get(pk=pool_id)
        tier = pool.jobs.in_line().filter(effective_priority=cast(int, priority))
        ids |= dict.fromkeys(tier.in_queue_order(pool).values_list("pk", flat=True))
    return list(ids)


def _blockers(reason_ids: Sequence[int], *fields: str) -> list[int]:
    lists = (
        ids
        for some in batches(reason_ids)
        for row in Reason.objects.filter(pk__in=some).order_by("pk").values_list(*fields)
        for ids in row
    )
    return list(dict.fromkeys(itertools.chain.from_iterable(lists)))
