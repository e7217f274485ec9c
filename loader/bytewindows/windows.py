"""Where a split's windows lie, as docs/loader.md defines it. It needs no file.

It must never change, since users' training runs are reproduced from it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]


class Windows:
    """Numbers the windows of a range of tokens, through files of the given sizes.

    A piece is the range's part of one file, if that has a window. The arrays have one entry for
    each piece, and all positions count tokens from the start of the first file.
    """

    def __init__(
        self, sizes: Sequence[int], offset: int, length: int, seq_len: int, stride: int = 1
    ) -> None:
        bounds = np.clip(np.cumsum([0, *sizes], dtype=np.int64), offset, offset + length)
        self.stride = stride
        self.files: Integers = np.flatnonzero(np.diff(bounds) > seq_len)
        self.starts: Integers = bounds[self.files]
        self.ends: Integers = bounds[self.files + 1]
        counts = (self.ends - self.starts - seq_len - 1) // stride + 1
        self.firsts: Integers = np.cumsum(counts) - counts
        """The number of each piece's first window."""
        self.count = int(counts.sum())
        self.longest = int(np.diff(bounds).max())
        """The most tokens that the range has in one file."""

    def __len__(self) -> int:
        return self.count

    def piece_of(self, numbers: ArrayLike) -> Integers:
        return np.asarray(np.searchsorted(self.firsts, numbers, side="right") - 1, np.int64)

    def positions(self, numbers: ArrayLike) -> Integers:
        """Return where each of these windows starts."""
        piece = self.piece_of(numbers := np.asarray(numbers, np.int64))
        found: Integers = self.starts[piece] + (numbers - self.firsts[piece]) * self.stride
        return found
