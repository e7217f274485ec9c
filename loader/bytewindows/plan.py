"""Which windows a rank takes at each step. It needs no file."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from numpy.typing import NDArray

from .arguments import integer, set_whole
from .order import Order


@dataclass(frozen=True)
class Plan:
    n_windows: int
    batch_size: int
    _: KW_ONLY
    seed: int
    epoch: int = 0
    rank: int = 0
    world_size: int = 1
    start: int = 0
    order: Order = field(init=False, repr=False)

    def __post_init__(self) -> None:
        set_whole(self, "n_windows", 1)
        set_whole(self, "batch_size", 1, 2**31)
        set_whole(self, "world_size", 1, 2**31)
        set_whole(self, "rank", 0, self.world_size - 1)
        set_whole(self, "start", 0, self.n_windows)
        object.__setattr__(self, "order", Order(self.n_windows, self.seed, self.epoch))

    def __len__(self) -> int:
        return (self.n_windows - self.start) // self.stride

    @property
    def stride(self) -> int:
        """How many windows all ranks take in one step."""
        return self.world_size * self.batch_size

    @property
    def first(self) -> int:
        """The place in the order at which this rank's step 0 begins."""
        return self.start + self.rank * self.batch_size

    def checked(self, step: int) -> int:
        """Return the step as an int, or raise IndexError if the epoch lacks it."""
        if not 0 <= (number := integer("step", step)) < len(self):
            raise IndexError(f"there is no step {number:,}: the epoch has {len(self):,}, from 0")
        return number

    def positions(self, step: int) -> NDArray[np.int64]:
        positions: NDArray[np.int64] = self.positions_from(self.checked(step), 1)[0]
        return positions

    def positions_from(self, step: int, most_steps: int) -> NDArray[np.int64]:
        """Return a row of positions for each step from this one, stopping at the epoch's end."""
        steps = np.arange(step, min(step + most_steps, len(self)), dtype=np.int64)
        rows = np.arange(self.batch_size, dtype=np.int64)
        return self.order.take(self.first + steps[:, None] * self.stride + rows)
