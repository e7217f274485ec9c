"""Who blocks whom, read from the reasons that the last cycle stored."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db.models import Q

from core.batches import batches
from scheduler.executors.slurm.formats.reasons import NAME as SLURM
from scheduler.models import Job, Reason
from scheduler.models.jobs import share_rank


@dataclass(frozen=True)
class Step:
    """Some of the jobs at one remove from a blocked job, and how many there are."""

    jobs: Sequence[Job]
    count: int
    code: str
    """Of the reason that names them."""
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

    @property
    def is_crossing(self) -> bool:
        """Whoever wrote it saw one pool, or one side of Slurm, and filed all else as running."""
        return self.scheduler == SLURM or self.code in ("dependency", "window", "quota", "array")


def position(job: Job) -> int | None:
    """Its place in the pool's line, from 1. None if it is set aside, or not yet seen."""
    if not (job.reason and job.reason.in_line):
        return None
    line = job.pool.jobs.in_line()
    ahead = Q(queued_since__lt=job.queued_since) | Q(queued_since=job.queued_since, id__lt=job.pk)
    if job.pool.fair_share:
        share = job.pool.shares.filter(user=job.owner_id).first()
        line, rank = line.alias(rank=share_rank(job.pool)), share.rank if share else 0
        ahead = Q(rank__lt=rank) | (Q(rank=rank) & ahead)
    level = job.effective_priority
    ahead = Q(effective_priority__gt=level) | (Q(effective_priority=level) & ahead)
    if job.pool.is_slurm:
        ahead = _ahead_in_slurm(job, ahead)
    return line.filter(ahead).count() + 1


def blocker_ids(job: Job) -> list[int]:
    return _blockers([job.reason_id] if job.reason_id else [], *Reason.LONG_FIELDS)


def root_blockers(job: Job) -> list[int]:
    """The running jobs that it ultimately waits for."""
    links = [link for level in _levels(job) for link in level]
    ids = _blockers([link.pk for link in links], "running_blockers")
    if not any(link.is_crossing for link in links):
        return ids
    queued = {pk for pk, _ in _queued_among(ids)}
    return [job_id for job_id in ids if job_id not in queued]


def chain(
    job: Job, viewer: User, *, most_steps: int = 5, max_jobs: int = 6
) -> tuple[list[Step], int]:
    """Its blockers, theirs and so on, and how many steps are left out before the last two."""
    levels = [kept for level in _levels(job) if (kept := [n for n in level if n.blocked_by_count])]
    skipped = max(len(levels) - most_steps, 0)
    if skipped:
        levels = levels[: most_steps - 2] + levels[-2:]
    blockers: list[tuple[list[int], int]] = []
    for level in levels:
        blockers.append(_heads(level, but={n for ids, _ in blockers for n in ids}))
    shown = [n for ids, _ in blockers for n in ids[:max_jobs]]
    jobs = Job.objects.listed().seen_by(viewer).active().in_bulk(shown)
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


def _ahead_in_slurm(job: Job, ahead_here: Q) -> Q:
    link = job.external_job
    if link is None or link.priority is None:
        return Q(external__priority__isnull=False) | ahead_here
    earlier = Q(external__number__lt=link.number) | Q(external__number=link.number, id__lt=job.pk)
    return Q(external__priority__gt=link.priority) | (Q(external__priority=link.priority) & earlier)


def _levels(job: Job) -> Iterator[list[_Link]]:
    """Its reason, then those of the queued jobs that block it, and so on."""

    @cache
    def links_of(pool_id: int) -> dict[str, _Link]:
        rows = Reason.objects.filter(pool=pool_id).values_list(*_Link._fields)
        return {link.key: link for link in map(_Link._make, rows)}

    level = [_Link._make(getattr(job.reason, name) for name in _Link._fields)] if job.reason else []
    seen = {link.pk for link in level}
    while level:
        yield level
        keys = [(link.pool_id, key) for link in level for key in link.behind]
        if awaiting := [link.pk for link in level if link.is_crossing]:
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
    # In Slurm's line each job is behind all before it, so most would be named again.
    ids = [n for n in _blockers([link.pk for link in level], *Reason.LONG_FIELDS) if n not in but]
    return ids, len(ids)


def _blockers(reason_ids: Sequence[int], *fields: str) -> list[int]:
    lists = (
        ids
        for some in batches(reason_ids)
        for row in Reason.objects.filter(pk__in=some).order_by("pk").values_list(*fields)
        for ids in row
    )
    return list(dict.fromkeys(job_id for ids in lists for job_id in ids))
