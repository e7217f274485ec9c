"""Samples as a store returns them: NumPy arrays, by series."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from profiling.series.schema import Series, step_order

FloatArray = NDArray[np.float64]
DELTAS = ("CPUTime", "ReadMB", "WriteMB", "Interval")
"""The fields that count from the sample before. The others are levels."""


class Track(NamedTuple):
    """One series' samples, as a column for each field."""

    series: Series
    times: FloatArray
    """Seconds since 1970, ascending."""
    fields: dict[str, FloatArray]
    """Values by field, with NaN where a sample lacks one. A field that all lack is left out."""

    @classmethod
    def from_rows(cls, series: Series, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Self:
        """Build a track from rows of a time, then a number or None for each name."""
        times, *columns = np.array(rows, dtype=np.float64).T
        found = zip(names, columns, strict=True)
        return cls(series, times, {name: c for name, c in found if not np.isnan(c).all()})

    def column(self, name: str) -> FloatArray:
        return self.fields[name] if name in self.fields else np.full(len(self.times), np.nan)


def merge_by_task(pieces: Iterable[Track]) -> list[Track]:
    """Merge pieces into one track for each task, sorted by step, task and host.

    A store may return a task in chunks, or under several sets of extra tags.
    """
    by_task: defaultdict[tuple[str, str, str], list[Track]] = defaultdict(list)
    for piece in pieces:
        by_task[piece.series.step, piece.series.host, piece.series.task].append(piece)
    return sorted(map(_merge, by_task.values()), key=_task_order)


def _task_order(track: Track) -> tuple[object, ...]:
    return step_order(track.series.step), step_order(track.series.task), track.series.host


def _merge(pieces: list[Track]) -> Track:
    if len(pieces) == 1:
        return pieces[0]
    times = np.unique(np.concatenate([piece.times for piece in pieces]))
    fields: defaultdict[str, FloatArray] = defaultdict(lambda: np.full(len(times), np.nan))
    started_as = np.full(len(times), "", dtype=object)
    for piece in pieces:
        rows, sluid = np.searchsorted(times, piece.times), piece.series.sluid
        # One try can end in the second that the next is first sampled. Both samples count.
        is_shared = bool(sluid) & (started_as[rows] != "") & (started_as[rows] != sluid)
        started_as[rows] = sluid
        for name, values in piece.fields.items():
            before, given = fields[name][rows], ~np.isnan(values)
            both = np.nan_to_num(before) + values if name in DELTAS else np.fmax(before, values)
            fields[name][rows[given]] = np.where(is_shared, both, values)[given]
    return Track(pieces[-1].series, times, dict(fields))
