"""A series' samples as a store hands them back."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from profiling.series.schema import Series, step_order

FloatArray = NDArray[np.float64]


class Track(NamedTuple):
    series: Series
    times: FloatArray
    """Seconds, rising."""
    fields: dict[str, FloatArray]
    """NaN where a sample lacks the field. One that all lack is left out."""

    @classmethod
    def from_rows(cls, series: Series, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Self:
        """A row is a time, then a number or None for each name."""
        times, *columns = np.array(rows, dtype=np.float64).T
        found = zip(names, columns, strict=True)
        return cls(series, times, {name: c for name, c in found if not np.isnan(c).all()})

    def column(self, name: str) -> FloatArray:
        return self.fields[name] if name in self.fields else np.full(len(self.times), np.nan)


def merge_by_task(pieces: Iterable[Track]) -> list[Track]:
    """A store may hand back a task in chunks, or under several sets of extra tags."""
    by_task: defaultdict[tuple[str, str, str], list[Track]] = defaultdict(list)
    for piece in pieces:
        by_task[piece.series.step, piece.series.host, piece.series.task].append(piece)
    order = sorted(by_task, key=lambda key: (step_order(key[0]), step_order(key[2]), key[1]))
    return [_merge(by_task[key]) for key in order]


def _merge(pieces: list[Track]) -> Track:
    if len(pieces) == 1:
        return pieces[0]
    times = np.unique(np.concatenate([piece.times for piece in pieces]))
    fields: defaultdict[str, FloatArray] = defaultdict(lambda: np.full(len(times), np.nan))
    for piece in pieces:
        rows = np.searchsorted(times, piece.times)
        for name, values in piece.fields.items():
            given = ~np.isnan(values)
            fields[name][rows[given]] = values[given]
    return Track(pieces[-1].series, times, dict(fields))
