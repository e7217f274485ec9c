"""A run's metrics over time, at the finest resolution that can be read quickly."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Sum

from profiling import stores
from profiling.models import ProfileRun
from profiling.series import digests, metrics
from profiling.series.metrics import GroupBy, MetricTable, TaskGroup

MAX_SAMPLES = 40_000
MAX_SPAN_FOR_MOMENTS_S = 60 * digests.WINDOW_S
COARSE_NOTE = "Each point is the highest of up to five minutes"


class Timelines(NamedTuple):
    tables: dict[TaskGroup, MetricTable]
    note: str = ""
    """Tells the user why the resolution is coarse, if it is."""


def of(
    run: ProfileRun,
    *by: GroupBy,
    between: tuple[int, int] | None = None,
    max_samples: int = MAX_SAMPLES,
) -> Timelines:
    """Read the run's samples if there are at most `max_samples`, and otherwise its digests."""
    if run.first_sample is None or run.last_sample is None:
        return Timelines({})
    first, last = between or (run.first_sample, run.last_sample)
    windows = run.windows.filter(start__range=(digests.window_of(first), last)).order_by("start")
    samples = windows.aggregate(all=Sum("samples", default=0))["all"]
    # A zoom may take a small part of its two windows.
    spanned_s = digests.window_of(last) + digests.WINDOW_S - digests.window_of(first)
    note = f"{COARSE_NOTE}. Drag across a chart to see single samples."
    if samples * (min((last - first) / spanned_s * 2, 1) if between else 1) <= max_samples:
        try:
            tracks = stores.current().read(run.key, first, last + 1)
        except stores.Unavailable as error:
            note = f"{error} {COARSE_NOTE}."
        else:
            found = sum(len(track.times) for track in tracks)
            if found >= (1 if between else samples) or not samples:
                return Timelines(metrics.tables(tracks, *by))
            note = f"{COARSE_NOTE}, since samples of this time are no longer kept."

    def stored(column: str) -> Iterable[list[digests.Row]]:
        return windows.values_list(column, flat=True)

    if spanned_s <= MAX_SPAN_FOR_MOMENTS_S:
        tables = digests.tables_from_moments(stored("moments"))
    else:
        tables = digests.tables_from_stats(stored("digest__groups"))
    if {"host", "task"} & set(by):
        tables |= digests.tables_from_stats(stored("detail"))
    return Timelines(tables, note)
