"""A job's samples boiled down, five minutes at a time.

A new sample then costs a look at its own five minutes alone, and a week is drawn from 2,016 rows.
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
"""A Group and then numbers, with None for NaN."""


class Digest(TypedDict):
    """As it is stored, in JSON."""

    groups: list[Row]
    """Each group's Figures."""
    trace: list[list[float]]
    """A few times, each with the memory of the whole job."""


class GroupStats(NamedTuple):
    first: float
    last: float
    samples: float
    """Of RSS."""
    cpu_time_s: float
    read_mib: float
    write_mib: float
    covered_s: float
    """The sum of Interval."""
    gpu_sum: float
    gpu_samples: float
    peaks: FloatArray
    """For each Level."""

    @classmethod
    def merged(cls, rows: FloatArray) -> Self:
        sums = rows[:, 2:PEAKS].sum(axis=0).tolist()
        peaks = np.fmax.reduce(rows[:, PEAKS:])
        return cls._make([float(rows[:, 0].min()), float(rows[:, 1].max()), *sums, peaks])

    def peak(self, metric: Metric) -> float | None:
        return None if np.isnan(self.peaks[metric]) else float(self.peaks[metric])


PEAKS = GroupStats._fields.index("peaks")
SAMPLES = GroupStats._fields.index("samples")


def window_of(time: int) -> int:
    return time - time % WINDOW_S


class WindowDigest(NamedTuple):
    """One window. Its parts are stored apart, since a wide job's `detail` is slow to read."""

    digest: Digest
    """Of the job and its steps."""
    detail: list[Row]
    """The same for its hosts and tasks."""
    moments: list[Row]
    """For the job and its steps: a time, and the peaks of the samples around it."""

    @property
    def whole(self) -> Digest:
        return with_detail(self.digest, self.detail)


def digest_window(tracks: Sequence[Track]) -> WindowDigest:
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
    stats = {group: GroupStats.merged(rows) for group, rows in stats_by_group(in_order).items()}
    groups = [_row(group, *each[:PEAKS], *each.peaks) for group, each in stats.items()]  # type: ignore[arg-type]
    trace = [point for each in in_order for point in each["trace"]]
    if len(trace) > MAX_TRACE_POINTS:
        trace = np.stack(resample(trace, MAX_TRACE_POINTS // 2), axis=1).tolist()
    return Digest(groups=groups, trace=trace)


def resample(trace: Sequence[Sequence[float]], points: int) -> tuple[FloatArray, FloatArray]:
    """A window's part of a run may be seconds or minutes, and has as many points either way."""
    times, memory = np.array(trace, dtype=np.float64).T
    even = np.linspace(times[0], times[-1], points)
    return even, np.interp(even, times, memory)


def count_samples(each: Digest) -> int:
    return int(each["groups"][0][len(WHOLE_JOB) + SAMPLES])


def step_names(digests: Iterable[Digest]) -> set[str]:
    return {row[0] for each in digests for row in each["groups"] if row[0] is not None}


def stats_by_group(digests: Iterable[Digest]) -> dict[TaskGroup, FloatArray]:
    """For each group, a row of Figures for each digest that has it."""
    return _arrays(each["groups"] for each in digests)


def tables_from_stats(windows: Iterable[list[Row]]) -> dict[TaskGroup, MetricTable]:
    """Each window's peaks, at its middle."""
    found = _arrays(windows).items()
    return {group: MetricTable(rows[:, :2].mean(axis=1), rows[:, PEAKS:]) for group, rows in found}


def tables_from_moments(windows: Iterable[list[Row]]) -> dict[TaskGroup, MetricTable]:
    return {group: MetricTable(rows[:, 0], rows[:, 1:]) for group, rows in _arrays(windows).items()}


def _arrays(windows: Iterable[list[Row]]) -> dict[TaskGroup, FloatArray]:
    numbers = defaultdict(list)
    for rows in windows:
        for row in rows:
            numbers[row[0], row[1], row[2]].append(row[3:])
    return {
        TaskGroup(*group): np.array(found, dtype=np.float64) for group, found in numbers.items()
    }


def _row(group: TaskGroup, *numbers: float) -> Row:
    return [*group, *(None if n != n else round(float(n), 6) for n in numbers)]


def _sums(track: Track) -> FloatArray:
    summed = [track.column(name) for name in ("CPUTime", "ReadMB", "WriteMB", "Interval")]
    sums: FloatArray = np.nansum([~np.isnan(track.column("RSS")), *summed], axis=1)
    return sums


def _trace(whole: MetricTable) -> list[list[float]]:
    times, memory = whole.curve(Metric.MEMORY)
    if not len(times):
        times, memory = whole.curve(Metric.RSS)
    times, memory = times[memory > 0], memory[memory > 0]
    kept = np.unique(
        np.linspace(0, len(times) - 1, min(POINTS_PER_WINDOW, len(times))).round()
    ).astype(int)
    points: list[list[float]] = np.stack([times[kept], memory[kept]], axis=1).tolist()
    return points
