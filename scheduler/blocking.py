"""Who blocks whom, read from the reasons that the last cycle stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from django.db.models import Q

from core.batches import batches
from scheduler.models import Job, Reason


@dataclass(frozen=True)
class Step:
    """Some of the jobs at one remove from a blocked job, and how many there are."""

    jobs: Sequence[Job]
    count: int

    @property
    def more(self) -> int:
        return self.count - len(self.jobs)


def position(job: Job) -> int | None:
    """Its place in the pool's line, from 1. None if it is set aside, or not yet seen."""
    if not (job.reason and job.reason.in_line):
        return None
    level = job.effective_priority
    ahead = Q(effective_priority__gt=level) | Q(effective_priority=level, id__lt=job.pk)
    return job.pool.jobs.in_line().filter(ahead).count() + 1


def blocker_ids(job: Job) -> list[int]:
    if job.reason is None:
        return []
    return _union(Reason.objects.filter(pk=job.reason.pk).values_list(*Reason.LONG_FIELDS).first())


def root_blockers(job: Job) -> list[int]:
    """The running jobs that it ultimately waits for."""
    return _blockers([r for level in _levels(job) for r in level], "running_blockers")


def chain(job: Job, *, most_steps: int = 5, most_jobs: int = 6) -> tuple[list[Step], int]:
    """Its blockers, theirs and so on, and how many steps are left out before the last two."""
    levels = [level for level in _levels(job) if any(r.blocked_by_count for r in level)]
    skipped = max(len(levels) - most_steps, 0)
    if skipped:
        levels = levels[: most_steps - 2] + levels[-2:]
    blockers = [_heads(level) for level in levels]
    jobs = (
        Job.objects.listed().active().in_bulk([n for ids, _ in blockers for n in ids[:most_jobs]])
    )
    steps = [
        Step([jobs[n] for n in ids[:most_jobs] if n in jobs], total) for ids, total in blockers
    ]
    return [step for step in steps if step.jobs], skipped


def _levels(job: Job) -> list[list[Reason]]:
    if job.reason is None:
        return []
    unvisited = {}
    if job.reason.behind:
        others = job.pool.reasons.exclude(pk=job.reason.pk).defer(*Reason.LONG_FIELDS)
        unvisited = {reason.key: reason for reason in others}
    levels, level = [], [job.reason]
    while level:
        levels.append(level)
        level = [
            unvisited.pop(key) for reason in level for key in reason.behind if key in unvisited
        ]
    return levels


def _heads(level: Sequence[Reason]) -> tuple[list[int], int]:
    if len(level) == 1:
        return level[0].blocked_by, level[0].blocked_by_count
    ids = _blockers(level, *Reason.LONG_FIELDS)
    return ids, len(ids)


def _blockers(reasons: Sequence[Reason], *fields: str) -> list[int]:
    return _union(
        ids
        for batch in batches(reason.pk for reason in reasons)
        for row in Reason.objects.filter(pk__in=batch).order_by("pk").values_list(*fields)
        for ids in row
    )


def _union(lists: Iterable[list[int]] | None) -> list[int]:
    return list(dict.fromkeys(job_id for ids in lists or () for job_id in ids))
