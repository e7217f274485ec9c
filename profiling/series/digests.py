"""Digests: aggregates of a job's samples over five-minute windows.

A new sample changes only its own window's digest, and a week is drawn from 2,016 rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np

from profiling.series import metrics
from profiling.series.metrics import WHOLE_JOB, Metric, MetricTable, TaskGroup
from profiling.series.tracks import FloatArray, Track

WINDOW_S = 300
POINTS_PER_WINDOW = 12
MAX_TRACE_POINTS = 240

Row = list[Any]
"""As stored in JSON: a TaskGroup's step, host and task, then numbers, with None for NaN."""


class Digest(TypedDict):
    """The aggregates of one window or of several, as stored in JSON."""

    groups: list[Row]
    """A row of GroupStats for each group."""
    trace: list[list[float]]
    """A few pairs of a time and the whole job's memory, from which growth is detected."""


class GroupStats(NamedTuple):
    """Aggregates over one group's samples. Stored rows have them in this order."""

    first: float
    last: float
    samples: float
    """How many samples have an RSS."""
    cpu_time_s: float
    read_mib: float
    write_mib: float
    covered_s: float
    """The sum of the samples' Interval fields."""
    gpu_sum: float
    gpu_samples: float
    peaks: FloatArray
    """The maximum of each Metric."""

    @classmethod
    def merged(cls, rows: FloatArray) -> Self:
        """Combine the stats of several windows, given as one row each."""
        sums = rows[:, SAMPLES:PEAKS].sum(axis=0).tolist()
        peaks = np.fmax.reduce(rows[:, PEAKS:])
        return cls._make([float(rows[:, FIRST].min()), float(rows[:, LAST].max()), *sums, peaks])

    def peak(self, metric: Metric) -> float | None:
        return None if np.isnan(self.peaks[metric]) else float(self.peaks[metric])


# Columns in an array of GroupStats. The sums run from SAMPLES up to PEAKS.
FIRST, LAST, SAMPLES, PEAKS = map(GroupStats._fields.index, ("first", "last", "samples", "peaks"))


def window_of(time: int) -> int:
    """Return the start of the window that holds this time."""
    return time - time % WINDOW_S


class WindowDigest(NamedTuple):
    """One window's aggregates. They are stored apart, as a wide job's `detail` is slow to read."""

    digest: Digest
    """The stats of the job and of its steps."""
    detail: list[Row]
    """The stats of its hosts and tasks."""
    moments: list[Row]
    """Points for the charts of the job and its steps: a time, then each metric's peak near it."""

    @property
    def full_digest(self) -> Digest:
        """The digest with the rows of hosts and tasks included."""
        return with_detail(self.digest, self.detail)


def digest_window(tracks: Sequence[Track]) -> WindowDigest:
    """Aggregate one window's samples for the job, and for each host, step and task."""
    kinds: tuple[metrics.GroupBy, ...] = ("job", "host", "step", "task")
    tables, sums = metrics.tables(tracks, *kinds), {track.series: _sums(track) for track in tracks}
    window = WindowDigest(Digest(groups=[], trace=_trace(tables[WHOLE_JOB])), [], [])
    for group, its_tracks in metrics.tracks_by_group(tracks, *kinds).items():
        (times, values), (_, gpu) = tables[group], tables[group].curve(Metric.GPU)
        summed = np.sum([sums[track.series] for track in its_tracks], axis=0)
        row = _row(
            group, times[0], times[-1], *summed, gpu.sum(), len(gpu), *np.fmax.reduce(values)
        )
        if group.host is not None:
            window.detail.append(row)
            continue
        window.digest["groups"].append(row)
        starts = np.arange(0, len(times), -(-len(times) // POINTS_PER_WINDOW))
        peaks = np.fmax.reduceat(values, starts).tolist()
        window.moments.extend(_row(group, times[n], *p) for n, p in zip(starts, peaks, strict=True))
    return window


def with_detail(digest: Digest, detail: list[Row]) -> Digest:
    return Digest(groups=digest["groups"] + detail, trace=digest["trace"])


def merged(in_order: Sequence[Digest]) -> Digest:
    """Combine the digests of consecutive windows into one."""
    stats = {group: GroupStats.merged(rows) for group, rows in stats_by_group(in_order).items()}
    groups = [_row(group, *each[:PEAKS], *each.peaks) for group, each in stats.items()]  # type: ignore[arg-type]
    trace = [point for each in in_order for point in each["trace"]]
    if len(trace) > MAX_TRACE_POINTS:
        trace = np.stack(resample(trace, MAX_TRACE_POINTS // 2), axis=1).tolist()
    return Digest(groups=groups, trace=trace)


def resample(trace: Sequence[Sequence[float]], points: int) -> tuple[FloatArray, FloatArray]:
    """Interpolate a memory trace at evenly spaced times.

    A window has the same number of points whether the run covers seconds or minutes of it.
    """
    times, memory = np.array(trace, dtype=np.float64).T
    even = np.linspace(times[0], times[-1], points)
    return even, np.interp(even, times, memory)


def count_samples(each: Digest) -> int:
    _step, _host, _task, *whole_job = each["groups"][0]
    return int(whole_job[SAMPLES])


def step_names(digests: Iterable[Digest]) -> set[str]:
    return {step for each in digests for step, *_ in each["groups"] if step is not None}


def stats_by_group(digests: Iterable[Digest]) -> dict[TaskGroup, FloatArray]:
    """Stack each group's rows of GroupStats, one from each digest that has the group."""
    return _arrays(each["groups"] for each in digests)


def tables_from_stats(windows: Iterable[list[Row]]) -> dict[TaskGroup, MetricTable]:
    """Build tables with one point for each window: its peaks, at its middle."""
    found = _arrays(windows).items()
    return {
        group: MetricTable(rows[:, [FIRST, LAST]].mean(axis=1), rows[:, PEAKS:])
        for group, rows in found
    }


def tables_from_moments(windows: Iterable[list[Row]]) -> dict[TaskGroup, MetricTable]:
    """Build tables with several points for each window, from `WindowDigest.moments`."""
    return {group: MetricTable(rows[:, 0], rows[:, 1:]) for group, rows in _arrays(windows).items()}


def _arrays(windows: Iterable[list[Row]]) -> dict[TaskGroup, FloatArray]:
    numbers = defaultdict(list)
    for rows in windows:
        for step, host, task, *values in rows:
            numbers[step, host, task].append(values)
    return {
        TaskGroup(*group): np.array(found, dtype=np.float64) for group, found in numbers.items()
    }


def _row(group: TaskGroup, *numbers: float) -> Row:
    return [*group, *(None if n != n else round(float(n), 6) for n in numbers)]


def _sums(track: Track) -> FloatArray:
    summed = [track.column(name) for name in ("CPUTime", "ReadMB", "WriteMB", "Interval")]
    sums: FloatArray = np.nansum([~np.isnan(track.column("RSS")), *summed], axis=1)
    return sums


def _trace(whole_job: MetricTable) -> list[list[float]]:
    times, memory = whole_job.curve(Metric.MEMORY)
    if not len(times):
        times, memory = whole_job.curve(Metric.RSS)
    times, memory = times[memory > 0], memory[memory > 0]
    kept = np.unique(
        np.linspace(0, len(times) - 1, min(POINTS_PER_WINDOW, len(times))).round()
    ).astype(int)
    points: list[list[float]] = np.stack([times[kept], memory[kept]], axis=1).tolist()
    return points
