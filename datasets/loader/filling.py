"""Filling a batch: the checks that both backends share, and the NumPy backend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .corpus import Split
from .plan import Plan

Array = NDArray[Any]
Pair = tuple[Array, Array]

POSITIONS_AHEAD = 4096
GATHER_BYTES = 128 * 1024  # What stays in the cache between being gathered and being widened.


class Filler:
    def __init__(self, split: Split, plan: Plan, dtype: np.dtype[Any]) -> None:
        self.split, self.plan, self.dtype = split, plan, dtype
        self.shape = (2, plan.batch_size, split.seq_len)
        self._ahead = (0, np.empty((0, plan.batch_size), np.int64))

    def prepare(self, step: int, out: Array | None = None) -> tuple[int, Array, Pair, bool]:
        """Validate a call, and allocate its array unless `out` is given.

        Returns the step, the array to fill, its two halves, and whether the caller gave the array.
        """
        self.split.corpus.require_open()
        step = self.plan.checked(step)
        # One allocation: two separate ones fault their pages in again for every batch.
        array = np.empty(self.shape, self.dtype) if out is None else self._checked(out)
        return step, array, (array[0], array[1]), out is not None

    def batch(self, step: int, out: Array | None = None) -> Pair:
        step, _, (inputs, targets), _ = self.prepare(step, out)
        split, positions = self.split, self.positions(step)
        data = memoryview(split.corpus.require_open())  # Keeps another thread from unmapping it.
        shape = (split.n_windows, split.seq_len + 1)
        windows = np.ndarray(shape, np.uint8, np.frombuffer(data, np.uint8), split.offset, (1, 1))
        rows = max(GATHER_BYTES // split.seq_len, 1)
        for first in range(0, len(positions), rows):
            some = slice(first, first + rows)
            gathered = windows[positions[some]]
            inputs[some], targets[some] = gathered[:, :-1], gathered[:, 1:]
        return inputs, targets

    def positions(self, step: int) -> NDArray[np.int64]:
        """Return a step's positions, caching many steps: a NumPy call costs more than a row."""
        first, ahead = self._ahead
        if not first <= step < first + len(ahead):
            steps = max(POSITIONS_AHEAD // self.plan.batch_size, 1)
            first, ahead = self._ahead = step, self.plan.positions_from(step, steps)
        positions: NDArray[np.int64] = ahead[step - first]
        return positions

    def _checked(self, out: Array) -> Array:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
        if out.shape != self.shape or out.dtype != self.dtype:
            wanted, given = f"{self.shape} and {self.dtype}", f"{out.shape} and {out.dtype}"
            raise ValueError(f"out must have the shape and dtype {wanted}, not {given}")
        if not (out.flags.c_contiguous and out.flags.aligned and out.flags.writeable):
            raise ValueError("out must be C-contiguous, aligned and writable")
        return np.asarray(out)
