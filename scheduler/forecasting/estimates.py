"""What is expected of a waiting job, read from the forecast and from its own forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode

from django.utils import timezone

from core.words import duration
from scheduler import executors
from scheduler.forecasting.lookahead import TOO_DEEP, not_yet_handed_over
from scheduler.models import Forecast, Job, JobForecast, LikelyForecast, Pool

LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
TRUSTED_FOR = timedelta(minutes=5)
SOON_S = 2
SHUNTER = "shunter"
TOO_LITTLE_HISTORY = "too few jobs have ended in its pool to tell how long they really run"


class Suggestion(NamedTuple):
    change: dict[str, Any]
    expected_start: datetime
    message: str

    @property
    def query(self) -> str:
        return urlencode(self.change)


@dataclass(frozen=True)
class LikelyStart:
    likely_start: datetime | None = None
    start_range: tuple[datetime, datetime] | None = None
    likely_note: str = ""
    """Why it has none, where the expected start's note does not already say."""
    likely_inferred: bool = False
    """An outside system decides, by rules of which only its order is known."""

    @classmethod
    def of(cls, job: Job) -> Self:
        if not job.is_queued or _stuck_because(job):
            return cls()
        since = max(filter(None, [timezone.now() - TRUSTED_FOR, job.edited_at]))
        forecast = LikelyForecast.objects.filter(pool=job.pool_id, made_at__gt=since).first()
        if forecast and (times := forecast.starts.get(str(job.pk))):
            early, likely, late = map(moment, times)
            return cls(likely, (early, late), likely_inferred=not job.pool.kind.places_jobs)
        return cls(likely_note=TOO_LITTLE_HISTORY if forecast and not forecast.has_history else "")

    @property
    def when(self) -> str:
        return when(self.likely_start) if self.likely_start else ""


@dataclass(frozen=True)
class StartEstimate:
    expected_start: datetime | None = None
    note: str = ""
    """Why there is no expected start. Empty while it is being worked out."""
    suggestions: list[Suggestion] | None = None
    estimated_by: str = SHUNTER
    """The name of the pool's executor, where its outside system made the estimate."""

    @classmethod
    def of(cls, job: Job, job_forecast: JobForecast | None) -> Self:
        if not job.is_queued:
            return cls(suggestions=[], estimated_by=_estimator(job.pool))
        if not job.pool.kind.places_jobs:
            return cls._of_external(job)
        own = cls.of_job_forecast(job_forecast) if job_forecast else cls()
        if stuck := _stuck_because(job):
            return cls(None, stuck, own.suggestions)
        recent = job_forecast.made_at if job_forecast and (own.expected_start or own.note) else None
        since = max(filter(None, [recent or timezone.now() - TRUSTED_FOR, job.edited_at]))
        if forecast := Forecast.objects.filter(pool=job.pool_id, made_at__gt=since).first():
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
            _estimator(job_forecast.pool),
        )

    @classmethod
    def _of_external(cls, job: Job) -> Self:
        pool, forecast = job.pool, Forecast.objects.filter(pool=job.pool_id).first() or Forecast()
        if start := forecast.starts.get(str(job.pk)):
            return cls(moment(start), "", [], pool.executor)
        has_none = f"{pool.kind.system} gives no estimate for it"
        note = _stuck_because(job) or (has_none if job.external_job else not_yet_handed_over(pool))
        return cls(None, note, [], pool.executor)

    @property
    def system(self) -> str:
        """The outside system that made the estimate, if one did."""
        return "" if self.estimated_by == SHUNTER else executors.get(self.estimated_by).system

    @property
    def when(self) -> str:
        return when(self.expected_start) if self.expected_start else ""


class Start(NamedTuple):
    at: datetime
    is_likely: bool
    """It goes by how long jobs have really run, and not by their time limits."""

    @property
    def when(self) -> str:
        return when(self.at)


def known_starts(jobs: Sequence[Job]) -> dict[int, Start]:
    """Return each waiting job's likely start, or else its expected one, by job id.

    It reads each pool's forecasts once, however many jobs there are, and asks for no new one.
    """
    waiting = [job for job in jobs if job.is_queued and not _stuck_because(job)]
    pool_ids, since = {job.pool_id for job in waiting}, timezone.now() - TRUSTED_FOR
    # A job that was loaded for a table lacks this column.
    edited = Job.objects.filter(pk__in=[job.pk for job in waiting], edited_at__isnull=False)
    edits = dict(edited.values_list("pk", "edited_at"))
    found = {}
    for model in (Forecast, LikelyForecast):
        recent = model.objects.filter(pool__in=pool_ids, made_at__gt=since)
        for made_at, starts in recent.values_list("made_at", "starts"):
            assert made_at
            for job in waiting:
                if (times := starts.get(str(job.pk))) and made_at > (edits.get(job.pk) or since):
                    is_likely = model is LikelyForecast
                    found[job.pk] = Start(moment(times[1] if is_likely else times), is_likely)
    return found


def moment(seconds: float) -> datetime:
    return max(datetime.fromtimestamp(min(seconds, LATEST), UTC), timezone.now())


def when(start: datetime) -> str:
    seconds = (start - timezone.now()).total_seconds()
    if seconds < SOON_S:
        return "now"
    return f"in {duration(seconds if seconds < 120 else round(seconds / 60) * 60)}"


def _estimator(pool: Pool) -> str:
    return SHUNTER if pool.kind.places_jobs else pool.executor


def _stuck_because(job: Job) -> str:
    """Return the job's reason, if that is one which neither time nor another job's end lifts."""
    reason = job.shown_reason
    return reason.message if reason and not (reason.in_line or reason.meaning.transient) else ""
