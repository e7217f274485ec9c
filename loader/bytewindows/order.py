"""The order of an epoch's windows, as docs/loader.md defines it.

It must never change, since users' training runs are reproduced from it.
"""

import hashlib
import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arguments import set_whole

ROUNDS = 8
MIN_BITS = 8


@dataclass(frozen=True)
class Order:
    """A permutation of `range(size)`, as a cycle-walking Feistel network."""

    size: int
    seed: int
    epoch: int = 0

    def __post_init__(self) -> None:
        set_whole(self, "size", 1)
        set_whole(self, "seed", 0, 2**64 - 1)
        set_whole(self, "epoch", 0, 2**64 - 1)

    @cached_property
    def keys(self) -> tuple[int, ...]:
        digest = hashlib.sha256(b"bytewindows" + struct.pack("<QQ", self.seed, self.epoch))
        return struct.unpack(f"<{ROUNDS}I", digest.digest())

    @cached_property
    def bits(self) -> tuple[int, int]:
        """The widths in bits of the network's high half and low half."""
        total = max((self.size - 1).bit_length(), MIN_BITS)
        return total - total // 2, total // 2

    def take(self, numbers: ArrayLike) -> NDArray[np.int64]:
        """Return the window at each of these places in the order."""
        places = np.asarray(numbers, dtype=np.int64)
        if places.size and not 0 <= places.min() <= places.max() < self.size:
            raise IndexError(f"the order has only the places 0 to {self.size - 1:,}")
        found = self._shuffle(places.ravel())
        outside = np.flatnonzero(found >= self.size)
        while len(outside):
            found[outside] = again = self._shuffle(found[outside])
            outside = outside[again >= self.size]
        return found.reshape(places.shape)

    def _shuffle(self, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        high_mask, low_mask = ((1 << bits) - 1 for bits in self.bits)
        high, low = (
            (numbers >> self.bits[1]).astype(np.uint32),
            (numbers & low_mask).astype(np.uint32),
        )
        for even, odd in zip(self.keys[::2], self.keys[1::2], strict=True):
            high ^= _mix(low, even) & np.uint32(high_mask)
            low ^= _mix(high, odd) & np.uint32(low_mask)
        return high.astype(np.int64) << self.bits[1] | low


def _mix(half: NDArray[np.uint32], key: int) -> NDArray[np.uint32]:
    mixed: NDArray[np.uint32] = (half + np.uint32(key)) * np.uint32(0x9E3779B1)
    mixed = (mixed ^ mixed >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    return mixed ^ mixed >> np.uint32(16)
