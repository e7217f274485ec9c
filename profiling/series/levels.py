"""What tasks used over time, alone and added up by step, by host and for the whole job."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple, Self

import numpy as np

from profiling.series.schema import Series
from profiling.series.tracks import Array, Track

By = Literal["task", "step", "host", "job"]


class Level(IntEnum):
    """The columns of a sheet. Stored digests have them in this order."""

    MEMORY = 0
    """In KiB, as the next two. Only our own nodes measure it."""
    RSS = 1
    MAPPED = 2
    CPU = 3
    """100 is one core."""
    READ = 4
    """In MiB a second, as the next."""
    WRITE = 5
    GPU = 6
    """100 is one GPU."""
    GPU_MEMORY = 7
    """In MiB."""


class Group(NamedTuple):
    """None stands for any."""

    step: str | None = None
    host: str | None = None
    task: str | None = None

    @classmethod
    def of(cls, series: Series, by: By) -> Self:
        step = series.step if by in ("task", "step") else None
        host = series.host if by in ("task", "host") else None
        return cls(step, host, series.task if by == "task" else None)

    @property
    def by(self) -> By:
        if self.step is None:
            return "job" if self.host is None else "host"
        return "step" if self.task is None else "task"


WHOLE = Group()


class Sheet(NamedTuple):
    times: Array
    values: Array
    """A row for each time and a column for each level. NaN is unknown."""

    def curve(self, level: Level) -> tuple[Array, Array]:
        known = ~np.isnan(self.values[:, level])
        return self.times[known], self.values[known, level]


def members(tracks: Iterable[Track], *by: By) -> dict[Group, list[Track]]:
    groups = defaultdict(list)
    for track in tracks:
        for each in by:
            groups[Group.of(track.series, each)].append(track)
    return groups


def sheets(tracks: Sequence[Track], *by: By) -> dict[Group, Sheet]:
    of_tasks = {track.series: _sheet(track) for track in tracks}
    found = {}
    for group, its_tracks in members(tracks, *by).items():
        times, values = _added([of_tasks[track.series] for track in its_tracks])
        values, whole_job = values[:, :-1].copy(), values[:, -1]
        if group.step is None:
            # Steps that follow each other within one sample never held their peaks together.
            values[:, Level.MEMORY] = np.where(whole_job > 0, whole_job, values[:, Level.MEMORY])
        found[group] = Sheet(times, values)
    return found


def thinned(times: Array, values: Array, most: int) -> tuple[Array, Array]:
    """About `most` points: both ends, and the highest and lowest of each run of samples."""
    if len(times) <= most:
        return times, values
    width = -(-len(times) // (most // 2))
    runs = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts = np.arange(len(runs)) * width
    ends = [0, len(times) - 1]
    kept = np.unique(np.concatenate([starts + runs.argmax(1), starts + runs.argmin(1), ends]))
    return times[kept], values[kept]


def _sheet(track: Track) -> Sheet:
    """With one more column: the memory of the whole job on its host."""
    gaps = np.diff(track.times)
    seconds = np.concatenate([gaps[:1] if len(gaps) else [1.0], gaps])
    seconds = np.where(track.column("Interval") > 1, track.column("Interval"), seconds)
    columns = [track.column(name) for name in ("HWM", "RSS", "FileRSS", "CPUUtilization")]
    columns += [track.column(name) / seconds for name in ("ReadMB", "WriteMB")]
    columns += [track.column(name) for name in ("GPUUtilization", "GPUMemMB", "JobHWM")]
    return Sheet(track.times, np.stack(columns, axis=1))


def _added(parts: Sequence[Sheet]) -> Sheet:
    """Hosts sample at different moments, so a task's level holds until its next sample."""
    if len(parts) == 1:
        return parts[0]
    times = np.unique(np.concatenate([part.times for part in parts]))
    total = np.full((len(times), parts[0].values.shape[1]), np.nan)
    for part in parts:
        first, last = np.searchsorted(times, part.times[[0, -1]])
        held = part.values[np.searchsorted(part.times, times[first : last + 1], "right") - 1]
        so_far = total[first : last + 1]
        so_far[:] = np.where(np.isnan(so_far), held, so_far + np.where(np.isnan(held), 0, held))
    return Sheet(times, total)
