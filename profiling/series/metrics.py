"""Tasks' metrics over time, singly and summed by step, by host and for the whole job."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple, Self

import numpy as np

from profiling.series.schema import Series
from profiling.series.tracks import FloatArray, Track

GroupBy = Literal["task", "step", "host", "job"]


class Metric(IntEnum):
    """The columns of a MetricTable. Stored digests have them in this order."""

    MEMORY = 0
    """In KiB, as are RSS and MAPPED. Only Shunter's own nodes measure it."""
    RSS = 1
    MAPPED = 2
    CPU = 3
    """100 is one core."""
    READ = 4
    """In MiB a second, as is WRITE."""
    WRITE = 5
    GPU = 6
    """100 is one GPU."""
    GPU_MEMORY = 7
    """In MiB."""


class TaskGroup(NamedTuple):
    """The tasks that match a step, host and task. None matches any."""

    step: str | None = None
    host: str | None = None
    task: str | None = None

    @classmethod
    def of(cls, series: Series, by: GroupBy) -> Self:
        step = series.step if by in ("task", "step") else None
        host = series.host if by in ("task", "host") else None
        return cls(step, host, series.task if by == "task" else None)

    @property
    def by(self) -> GroupBy:
        if self.step is None:
            return "job" if self.host is None else "host"
        return "step" if self.task is None else "task"


WHOLE_JOB = TaskGroup()


class MetricTable(NamedTuple):
    """One group's metrics over time."""

    times: FloatArray
    values: FloatArray
    """A row for each time and a column for each Metric. NaN is unknown."""

    def curve(self, metric: Metric) -> tuple[FloatArray, FloatArray]:
        """Return the times at which the metric is known, and its values at those times."""
        known = ~np.isnan(self.values[:, metric])
        return self.times[known], self.values[known, metric]


def tracks_by_group(tracks: Iterable[Track], *by: GroupBy) -> dict[TaskGroup, list[Track]]:
    groups = defaultdict(list)
    for track in tracks:
        for each in by:
            groups[TaskGroup.of(track.series, each)].append(track)
    return groups


def tables(tracks: Sequence[Track], *by: GroupBy) -> dict[TaskGroup, MetricTable]:
    """Sum the tracks' metrics into a table for each group, under each of these groupings."""
    of_tasks = {track.series: _task_table(track) for track in tracks}
    found = {}
    for group, its_tracks in tracks_by_group(tracks, *by).items():
        times, values = _sum_tables([of_tasks[track.series] for track in its_tracks])
        values, whole_job = values[:, :-1].copy(), values[:, -1]
        if group.step is None:
            # Steps that follow each other within one sample never held their peaks together.
            values[:, Metric.MEMORY] = np.where(whole_job > 0, whole_job, values[:, Metric.MEMORY])
        found[group] = MetricTable(times, values)
    return found


def downsample(
    times: FloatArray, values: FloatArray, max_points: int
) -> tuple[FloatArray, FloatArray]:
    """Keep about `max_points`: both ends, and the highest and lowest of each bucket."""
    if len(times) <= max_points:
        return times, values
    width = -(-len(times) // (max_points // 2))
    runs = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts = np.arange(len(runs)) * width
    ends = [0, len(times) - 1]
    kept = np.unique(np.concatenate([starts + runs.argmax(1), starts + runs.argmin(1), ends]))
    return times[kept], values[kept]


def _task_table(track: Track) -> MetricTable:
    """Build one task's table, with an extra last column: the whole job's memory on its host."""
    gaps = np.diff(track.times)
    seconds = np.concatenate([gaps[:1] if len(gaps) else [1.0], gaps])
    seconds = np.where(track.column("Interval") > 1, track.column("Interval"), seconds)
    columns = [track.column(name) for name in ("HWM", "RSS", "FileRSS", "CPUUtilization")]
    columns += [track.column(name) / seconds for name in ("ReadMB", "WriteMB")]
    columns += [track.column(name) for name in ("GPUUtilization", "GPUMemMB", "JobHWM")]
    return MetricTable(track.times, np.stack(columns, axis=1))


def _sum_tables(parts: Sequence[MetricTable]) -> MetricTable:
    """Add tables up. Hosts sample at different times, so a value holds until its next sample."""
    if len(parts) == 1:
        return parts[0]
    times = np.unique(np.concatenate([part.times for part in parts]))
    total = np.full((len(times), parts[0].values.shape[1]), np.nan)
    for part in parts:
        first, last = np.searchsorted(times, part.times[[0, -1]])
        held = part.values[np.searchsorted(part.times, times[first : last + 1], "right") - 1]
        so_far = total[first : last + 1]
        so_far[:] = np.where(np.isnan(so_far), held, so_far + np.where(np.isnan(held), 0, held))
    return MetricTable(times, total)
