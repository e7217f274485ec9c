"""Asking for a job's outlook, or a draft's. lookahead.py works it out."""

from datetime import timedelta
from functools import partial

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from core import broker
from core.models import RunState
from core.services import runs
from scheduler.forecasting import forecasts
from scheduler.forecasting.lookahead import DRAFTED
from scheduler.models import Job, Outlook
from scheduler.services import submissions

# A suggestion is made to hold for a minute.
GOOD_FOR = timedelta(seconds=60)
KEPT_FOR = timedelta(hours=1)


def of(job: Job) -> Outlook | None:
    """The last one, if it still holds. Has it worked out afresh if that is due."""
    if not job.is_queued or job.pool.is_slurm:
        return None
    outlook, is_new = Outlook.objects.get_or_create(job=job, defaults={"pool": job.pool})
    holds = bool(
        outlook.made_at
        and outlook.pool_id == job.pool_id
        and outlook.edit_count >= job.last_edit
        and timezone.now() - outlook.made_at < GOOD_FOR
    )
    if is_new or (not outlook.is_unfinished and _is_due(outlook, holds) and _requeue(outlook)):
        transaction.on_commit(partial(broker.send, outlook.TASK, outlook.pk, queue=outlook.queue))
    return outlook if holds else None


def preview(spec: submissions.JobSpec, *, by: User) -> Outlook:
    """Of an array, it tells of the first job."""
    [job] = submissions.drafts([spec], by, timezone.now())
    draft = {name: getattr(job, name) for name in DRAFTED}
    draft["not_before"] = job.not_before and job.not_before.isoformat()
    return runs.start(Outlook(pool=job.pool, draft=draft, by=by))


def forget_old() -> None:
    if (old := Outlook.objects.filter(heard_at__lt=timezone.now() - KEPT_FOR)).exists():
        old.delete()


def _is_due(outlook: Outlook, holds: bool) -> bool:
    if outlook.state == RunState.FAILED:
        return (timezone.now() - outlook.heard_at).total_seconds() > forecasts.STALE_S
    return not holds or forecasts.is_due(outlook)


def _requeue(outlook: Outlook) -> bool:
    as_read = Outlook.objects.filter(pk=outlook.pk, state=outlook.state)
    return bool(as_read.update(state=RunState.QUEUED, tries=0, error="", heard_at=timezone.now()))
