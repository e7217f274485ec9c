from collections.abc import Callable
from mmap import mmap

from .filling import Array, Pair

class Kernel:
    def __new__(
        cls,
        prepare: Callable[..., tuple[int, Array, Pair, bool]],
        mapped: list[mmap],
        pieces: bytes,
        split: tuple[int, int, int, int, int],
        plan: tuple[int, int, int, int],
        bits: tuple[int, int],
        keys: tuple[int, ...],
        /,
    ) -> Kernel: ...
    def batch(self, step: int, out: Array | None = None) -> Pair: ...
