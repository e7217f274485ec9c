"""Deleting old jobs, output and events, in batches that never hold a lock for long."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from core.batches import batches
from scheduler.models import (
    Attempt,
    Event,
    Job,
    JobArray,
    JobState,
    OutputChunk,
    Script,
    Submission,
    Upload,
)
from scheduler.models.states import ACTIVE
from scheduler.services import accounting, uploads

BATCH_SIZE = 500
DELAY_S = 0.02
"""The pause after each batch. SQLite's writers do not queue, but try again."""


def expire(timeout_s: float = 20) -> None:
    """Delete what has expired. What does not fit in the time is left for the next call."""
    deadline = time.monotonic() + timeout_s
    if settings.SHUNTER_JOB_DAYS:
        accounting.store_due(timeout_s / 2)
    for rows, ids in _expired():
        for batch in batches(ids, BATCH_SIZE):
            if time.monotonic() > deadline:
                return
            rows.filter(pk__in=batch).only("pk").delete()
            time.sleep(DELAY_S)


def _expired() -> Iterator[tuple[QuerySet[Any], list[int]]]:
    needed = Job.objects.filter(state__in=[*ACTIVE, JobState.LOST], final=False).values("upload")
    old_uploads = Upload.objects.filter(created_at__lt=_ago(uploads.KEEP_DAYS))
    yield _listed(old_uploads.exclude(name__in=needed))
    if cutoff := _ago(settings.SHUNTER_JOB_DAYS):
        # First, so that a repeated submission is never answered with only some of its jobs.
        yield _listed(Submission.objects.filter(created_at__lt=cutoff))
        _, ids = _listed(_old_jobs(cutoff))
        awaited = _awaited() if ids else set()
        yield Job.objects.filter(finished_at__lt=cutoff), [n for n in ids if n not in awaited]
        yield _listed(JobArray.objects.exclude(Exists(Job.objects.filter(array=OuterRef("pk")))))
        yield _listed(Script.objects.exclude(Exists(Job.objects.filter(script=OuterRef("pk")))))
    if cutoff := _ago(settings.SHUNTER_OUTPUT_DAYS):
        yield _listed(OutputChunk.objects.filter(attempt__job__finished_at__lt=cutoff))
    if cutoff := _ago(settings.SHUNTER_EVENT_DAYS):
        rows = Event.objects.filter(at__lt=cutoff)
        yield _listed(rows.filter(Q(job=None) | Q(job__finished_at__lt=cutoff)))


def _old_jobs(cutoff: datetime) -> QuerySet[Job]:
    """Return the old jobs, less those that may still be reported on or whose array goes on.

    A job also stays until its usage is stored.
    """
    younger = Job.objects.filter(Q(finished_at=None) | Q(finished_at__gte=cutoff))
    return (
        Job.objects.filter(finished_at__lt=cutoff, final=True, usage_pending=False)
        .exclude(array__in=younger.exclude(array=None).values("array"))
        .exclude(pk__in=Attempt.objects.unsettled().values("job"))
        .exclude(external__isnull=False, external__gone_at=None)
        .exclude(object__followed=True)
    )


def _awaited() -> set[int]:
    """Return the jobs that others wait for. A retry looks at its dependencies again."""
    lists = Job.objects.active().exclude(after=[]).values_list("after", flat=True)
    return set[int]().union(*lists)


def _listed(rows: QuerySet[Any]) -> tuple[QuerySet[Any], list[int]]:
    return rows, list(rows.order_by().values_list("pk", flat=True)[: 200 * BATCH_SIZE])


def _ago(days: int) -> datetime | None:
    return timezone.now() - timedelta(days=min(days, 36_500)) if days else None
