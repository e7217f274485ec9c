"""A job's samples boiled down, five minutes at a time.

A new sample then costs a look at its own five minutes alone, and a week is drawn from 2,016 rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np

from profiling.series import levels
from profiling.series.levels import WHOLE, Group, Level, Sheet
from profiling.series.tracks import Array, Track

WINDOW_S = 300
TRACE_POINTS = 12


class Digest(TypedDict):
    """As it is stored, in JSON."""

    groups: list[list[Any]]
    """Each is a Group and then its Figures, flat, with null for NaN."""
    trace: list[list[float]]
    """A few times, each with the memory of the whole job."""


class Figures(NamedTuple):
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
    peaks: Array
    """For each Level."""

    @classmethod
    def merged(cls, rows: Array) -> Self:
        sums = rows[:, 2:PEAKS].sum(axis=0).tolist()
        peaks = np.fmax.reduce(rows[:, PEAKS:])
        return cls._make([float(rows[:, 0].min()), float(rows[:, 1].max()), *sums, peaks])

    def peak(self, level: Level) -> float | None:
        return None if np.isnan(self.peaks[level]) else float(self.peaks[level])


PEAKS = Figures._fields.index("peaks")
SAMPLES = Figures._fields.index("samples")


def window_of(time: int) -> int:
    return time - time % WINDOW_S


def digest(tracks: Sequence[Track]) -> Digest:
    kinds: tuple[levels.By, ...] = ("job", "host", "step", "task")
    sheets, sums = levels.sheets(tracks, *kinds), {track.series: _sums(track) for track in tracks}
    groups = []
    for group, its_tracks in levels.members(tracks, *kinds).items():
        sheet = sheets[group]
        _, gpu = sheet.curve(Level.GPU)
        numbers = [sheet.times[0], sheet.times[-1], *sum(sums[t.series] for t in its_tracks)]  # type: ignore[misc]
        numbers += [gpu.sum(), len(gpu), *np.fmax.reduce(sheet.values)]
        groups.append([*group, *(None if n != n else round(float(n), 6) for n in numbers)])
    return Digest(groups=groups, trace=_trace(sheets[WHOLE]))


def samples_in(each: Digest) -> int:
    return int(each["groups"][0][len(WHOLE) + SAMPLES])


def steps_in(digests: Iterable[Digest]) -> set[str]:
    return {row[0] for each in digests for row in each["groups"] if row[0] is not None}


def by_group(digests: Iterable[Digest]) -> dict[Group, Array]:
    """For each group, a row of Figures for each digest that has it."""
    rows = defaultdict(list)
    for each in digests:
        for row in each["groups"]:
            rows[row[0], row[1], row[2]].append(row[3:])
    return {Group(*group): np.array(found, dtype=np.float64) for group, found in rows.items()}


def coarse_sheets(digests: Iterable[Digest], *by: levels.By) -> dict[Group, Sheet]:
    """Each window's peaks, at its middle."""
    return {
        group: Sheet((rows[:, 0] + rows[:, 1]) / 2, rows[:, PEAKS:])
        for group, rows in by_group(digests).items()
        if group.by in by
    }


def _sums(track: Track) -> Array:
    summed = [track.column(name) for name in ("CPUTime", "ReadMB", "WriteMB", "Interval")]
    sums: Array = np.nansum([~np.isnan(track.column("RSS")), *summed], axis=1)
    return sums


def _trace(whole: Sheet) -> list[list[float]]:
    times, memory = whole.curve(Level.MEMORY)
    if not len(times):
        times, memory = whole.curve(Level.RSS)
    every = max(-(-len(times) // TRACE_POINTS), 1)
    points: list[list[float]] = np.stack([times[::every], memory[::every]], axis=1).tolist()
    return points
