"""What is expected of a waiting job, read from the forecast and from its own forecast."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

from django.utils import timezone

from core.words import duration
from scheduler.forecasting.lookahead import NOT_YET_WITH_SLURM, TOO_DEEP
from scheduler.forecasting.queue_front import PASSING
from scheduler.models import Forecast, Job, JobForecast

LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
TRUSTED_FOR = timedelta(minutes=5)
SOON_S = 2


class Suggestion(NamedTuple):
    change: dict[str, Any]
    expected_start: datetime
    message: str

    @property
    def query(self) -> str:
        return urlencode(self.change)


@dataclass(frozen=True)
class StartEstimate:
    expected_start: datetime | None = None
    note: str = ""
    """Why there is no expected start. Empty while it is being worked out."""
    suggestions: list[Suggestion] | None = None
    by_slurm: bool = False

    @classmethod
    def of(cls, job: Job, job_forecast: JobForecast | None) -> Self:
        if not job.is_queued:
            return cls(suggestions=[], by_slurm=job.pool.is_slurm)
        if job.pool.is_slurm:
            return cls._of_slurm(job)
        own = cls.of_job_forecast(job_forecast) if job_forecast else cls()
        if job.reason and not job.reason.in_line and job.reason.code not in PASSING:
            return cls(None, job.reason.message, own.suggestions)
        recent = job_forecast.made_at if job_forecast and (own.expected_start or own.note) else None
        newer = Forecast.objects.filter(made_at__gt=recent or timezone.now() - TRUSTED_FOR)
        if forecast := newer.filter(pool=job.pool_id, edit_count__gte=job.last_edit).first():
            start, note = forecast.starts.get(str(job.pk)), forecast.notes.get(str(job.pk), "")
            if start or note:
                return cls(moment(start) if start else None, note, own.suggestions)
            if forecast.is_cut and not recent:
                return cls(None, TOO_DEEP, own.suggestions)
        return own

    @classmethod
    def of_job_forecast(cls, job_forecast: JobForecast) -> Self:
        if (found := job_forecast.result) is None:
            return cls()
        suggestions = [
            Suggestion(s["change"], at := moment(s["start"]), f"starts {when(at)} {s['words']}")
            for s in found["suggestions"]
        ]
        return cls(
            found["start"] and moment(found["start"]),
            found["note"],
            suggestions,
            job_forecast.pool.is_slurm,
        )

    @classmethod
    def _of_slurm(cls, job: Job) -> Self:
        forecast = Forecast.objects.filter(pool=job.pool_id).first() or Forecast()
        if start := forecast.starts.get(str(job.pk)):
            return cls(moment(start), "", [], by_slurm=True)
        note = "Slurm gives no estimate for it" if job.external_job else NOT_YET_WITH_SLURM
        if job.reason and not job.reason.in_line and job.reason.code not in PASSING:
            note = (job.shown_reason or job.reason).message
        return cls(None, note, [], by_slurm=True)

    @property
    def estimated_by(self) -> str:
        return "slurm" if self.by_slurm else "shunter"

    @property
    def when(self) -> str:
        return when(self.expected_start) if self.expected_start else ""


def moment(seconds: float) -> datetime:
    return max(datetime.fromtimestamp(min(seconds, LATEST), UTC), timezone.now())


def when(start: datetime) -> str:
    seconds = (start - timezone.now()).total_seconds()
    if seconds < SOON_S:
        return "now"
    return f"in {duration(seconds if seconds < 120 else round(seconds / 60) * 60)}"
