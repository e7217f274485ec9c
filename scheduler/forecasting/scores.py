"""The first forecast that each job got, and how close those came."""

import statistics
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from django.db.models import F, Q

from scheduler.engine.likely import MAX_OUTCOMES, Outcome, Waits
from scheduler.models import FirstForecast, Forecast, Pool

MIN_WAIT_S = 2
"""A job that is just about to start says nothing of how good forecasts are."""


class Score(NamedTuple):
    jobs: int
    mean_wait_s: float
    mean_error_s: float
    range_held: float
    """The share of starts that fell within their range."""
    mean_error_by_limits_s: float | None
    """None unless every one of the jobs had such a forecast, or the two could not be compared."""


def keep_first(
    pool: Pool, now: datetime, drawn: Mapping[int, Waits], given: Mapping[int, Waits]
) -> None:
    """Store the forecast of each job that has had none."""
    by_limits = (Forecast.objects.filter(pool=pool).defer("notes").first() or Forecast()).starts
    waiting = [pk for pk, waits in given.items() if waits.likely >= MIN_WAIT_S]
    new = pool.jobs.queued().filter(pk__in=waiting, try_number=1, first_forecast=None)
    FirstForecast.objects.bulk_create(
        (
            FirstForecast(
                job_id=pk,
                pool=pool,
                made_at=now,
                expected_s=(start := by_limits.get(str(pk))) and start - now.timestamp(),
                drawn=drawn[pk],
                given=given[pk],
            )
            for pk in new.values_list("pk", flat=True)
        ),
        ignore_conflicts=True,
    )


def outcomes(pool: Pool) -> list[Outcome]:
    return [Outcome(Waits(*row.drawn), waited_s) for row, waited_s in reversed(_settled(pool))]


def of_pool(pool: Pool) -> Score | None:
    if not (rows := _settled(pool)):
        return None
    given = [(Waits(*row.given), waited_s) for row, waited_s in rows]
    by_limits = [abs(row.expected_s - s) for row, s in rows if row.expected_s is not None]
    return Score(
        jobs=len(rows),
        mean_wait_s=statistics.fmean(waited_s for _, waited_s in rows),
        mean_error_s=statistics.fmean(abs(waits.likely - s) for waits, s in given),
        range_held=statistics.fmean(waits.early <= s <= waits.late for waits, s in given),
        mean_error_by_limits_s=statistics.fmean(by_limits) if len(by_limits) == len(rows) else None,
    )


def _settled(pool: Pool) -> list[tuple[FirstForecast, float]]:
    """Return the latest forecasts whose job has started, each with the wait that followed it.

    A job that was held or changed afterwards is no longer the one that was forecast.
    """
    unchanged = Q(job__edited_at=None) | Q(job__edited_at__lt=F("made_at"))
    started = pool.first_forecasts.filter(
        unchanged, job__try_number=1, job__started_at__isnull=False
    )
    latest = started.annotate(started_at=F("job__started_at")).order_by("-job")[:MAX_OUTCOMES]
    return [(row, max((row.started_at - row.made_at).total_seconds(), 0)) for row in latest]
