"""Samples and summaries as CSV."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain
from operator import attrgetter
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse

from core.downloads import csv_response
from core.errors import Conflict
from profiling import stores
from profiling.models import ProfileRun
from profiling.series import schema
from profiling.series.digests import WINDOW_S
from profiling.series.lines import EARLIEST, LATEST
from profiling.series.summary import ResourceUsage
from profiling.series.tracks import Track
from profiling.series.waste import Waste
from profiling.services.runs import JobStart
from profiling.stores.base import DAY_S

TAGS = ("cluster", "job", "step", "host", "task")


def summaries(runs: QuerySet[ProfileRun]) -> StreamingHttpResponse:
    names = [
        "cluster",
        *JobStart._fields,
        "outcome",
        "started_at",
        *ResourceUsage._fields,
        *Waste._fields,
        *("tries", "elapsed_s", "completeness.figures"),
    ]
    columns = [f"shown_{name}" if name in ("name", "user") else name for name in names]
    rows = map(attrgetter(*columns), runs.defer("signs").iterator())
    return csv_response("profiles.csv", chain([[name.split(".")[-1] for name in names]], rows))


def samples(run: ProfileRun, measurement: str) -> StreamingHttpResponse:
    """Stream a run's samples as CSV.

    The first read is not deferred, so that a store that is down gives an error and not a file.
    """
    store = stores.current()
    if measurement == schema.TASK:
        starts = list(run.windows.order_by("start").values_list("start", flat=True))
        reads = (store.read(run.key, start, start + WINDOW_S) for start in starts)
        if not (first := next(filter(None, reads), [])) and starts:
            raise Conflict("Its samples are no longer kept. Only its summary is.")
        tracks = chain(first, chain.from_iterable(reads))
        names = list(schema.TASK_FIELDS)
    else:
        # Bounded, since InfluxDB 3 Core refuses a query that spans too many of its files.
        start, end = (run.first_sample or EARLIEST) - DAY_S, (run.last_sample or LATEST) + DAY_S
        found = store.read(run.key, start, end, measurement)
        tracks, names = chain(found), sorted({name for each in found for name in each.fields})
    rows = chain.from_iterable(_rows(track, names) for track in tracks)
    file_name = f"{run.cluster}-{run.job}-{measurement}.csv"
    return csv_response(file_name, chain([["time", *TAGS, *names]], rows))


def _rows(track: Track, names: Sequence[str]) -> Iterator[list[Any]]:
    tags = [getattr(track.series, tag) for tag in TAGS]
    columns = [
        [None if value != value else kind(value) for value in track.column(name).tolist()]
        for name, kind in zip(names, map(schema.field_type, names), strict=True)
    ]
    for time, *values in zip(track.times.tolist(), *columns, strict=True):
        yield [datetime.fromtimestamp(time, UTC), *tags, *values]
