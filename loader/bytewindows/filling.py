"""Filling a batch: the checks that both backends share, and the NumPy backend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .corpus import Split
from .formats import TOKEN_TYPES
from .plan import Plan

Array = NDArray[Any]
Pair = tuple[Array, Array]

POSITIONS_AHEAD = 4096
GATHER_BYTES = 128 * 1024  # What stays in the cache between being gathered and being widened.


class Filler:
    def __init__(self, split: Split, plan: Plan, dtype: np.dtype[Any]) -> None:
        self.split, self.plan, self.dtype = split, plan, dtype
        self.shape = (2, plan.batch_size, split.seq_len)
        self._ahead: tuple[int, Array, Array] = (0, np.empty(0), np.empty(0))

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
        _, first_bytes = self._located(step)
        rows, windows = max(GATHER_BYTES // self.split.seq_len, 1), self._at_every_byte()
        for first in range(0, len(first_bytes), rows):
            some = slice(first, first + rows)
            gathered = windows[first_bytes[some]]
            inputs[some], targets[some] = gathered[:, :-1], gathered[:, 1:]
        return inputs, targets

    def windows(self, step: int) -> Array:
        _, first_bytes = self._located(step)
        gathered: Array = self._at_every_byte()[first_bytes]
        return gathered

    def positions(self, step: int) -> NDArray[np.int64]:
        numbers, _ = self._located(step)
        return self.split.windows.positions(numbers) - self.split.offset

    def _at_every_byte(self) -> Array:
        """View the mapping as a row of a window's length for each byte that one could start at."""
        corpus = self.split.corpus
        data = memoryview(corpus.require_open())  # Keeps another thread from unmapping it.
        length, width = self.split.seq_len + 1, corpus.token_bytes
        shape, dtype = (len(data) - length * width + 1, length), TOKEN_TYPES[corpus.token_type]
        return np.ndarray(shape, dtype, np.frombuffer(data, np.uint8), 0, (1, width))

    def _located(self, step: int) -> tuple[Array, Array]:
        """Return a step's windows by number, and by their first byte in the mapping.

        Many steps are cached, since a NumPy call costs more than a row.
        """
        first, numbers, first_bytes = self._ahead
        if not first <= step < first + len(numbers):
            split, steps = self.split, max(POSITIONS_AHEAD // self.plan.batch_size, 1)
            piece = split.windows.piece_of(numbers := self.plan.positions_from(step, steps))
            tokens_in = (numbers - split.windows.firsts[piece]) * split.stride
            first_bytes = split._first_bytes[piece] + tokens_in * split.corpus.token_bytes
            self._ahead = (first := step), numbers, first_bytes
        return numbers[step - first], first_bytes[step - first]

    def _checked(self, out: Array) -> Array:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
        if out.shape != self.shape or out.dtype != self.dtype:
            wanted, given = f"{self.shape} and {self.dtype}", f"{out.shape} and {out.dtype}"
            raise ValueError(f"out must have the shape and dtype {wanted}, not {given}")
        if not (out.flags.c_contiguous and out.flags.aligned and out.flags.writeable):
            raise ValueError("out must be C-contiguous, aligned and writable")
        return np.asarray(out)
