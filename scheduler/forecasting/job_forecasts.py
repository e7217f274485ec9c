"""Asking for a job's forecast, or a draft's. lookahead.py works it out."""

from datetime import timedelta
from functools import partial

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from core import broker
from core.models import RunState
from core.services import runs
from scheduler.forecasting import pool_forecasts
from scheduler.forecasting.lookahead import DRAFTED
from scheduler.models import Job, JobForecast
from scheduler.services import submissions
from scheduler.services.job_spec import JobSpec

# A suggestion is made to hold for a minute.
VALID_FOR = timedelta(seconds=60)
KEPT_FOR = timedelta(hours=1)


def of(job: Job) -> JobForecast | None:
    """Return the job's last forecast if it still holds, and ask for a new one if that is due."""
    if not job.is_queued or not job.pool.kind.places_jobs:
        return None
    job_forecast, is_new = JobForecast.objects.get_or_create(job=job, defaults={"pool": job.pool})
    holds = bool(
        job_forecast.made_at
        and job_forecast.pool_id == job.pool_id
        and (not job.edited_at or job_forecast.made_at > job.edited_at)
        and timezone.now() - job_forecast.made_at < VALID_FOR
    )
    if is_new or (
        not job_forecast.is_unfinished and _is_due(job_forecast, holds) and _requeue(job_forecast)
    ):
        transaction.on_commit(
            partial(broker.send, job_forecast.TASK, job_forecast.pk, queue=job_forecast.queue)
        )
    return job_forecast if holds else None


def preview(spec: JobSpec, *, by: User) -> JobForecast:
    """Ask for the forecast of a job that is not submitted. Of an array, it is the first job's."""
    [job] = submissions.drafts([spec], by, timezone.now()).firsts
    draft = {name: getattr(job, name) for name in DRAFTED}
    draft["not_before"] = job.not_before and job.not_before.isoformat()
    return runs.start(JobForecast(pool=job.pool, draft=draft, by=by))


def delete_old() -> None:
    if (old := JobForecast.objects.filter(heard_at__lt=timezone.now() - KEPT_FOR)).exists():
        old.delete()


def _is_due(job_forecast: JobForecast, holds: bool) -> bool:
    if job_forecast.state == RunState.FAILED:
        return (timezone.now() - job_forecast.heard_at).total_seconds() > pool_forecasts.STALE_S
    return not holds or pool_forecasts.is_due(job_forecast)


def _requeue(job_forecast: JobForecast) -> bool:
    as_read = JobForecast.objects.filter(pk=job_forecast.pk, state=job_forecast.state)
    return bool(as_read.update(state=RunState.QUEUED, tries=0, error="", heard_at=timezone.now()))
