import os
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .arguments import integer
from .corpus import Split
from .filling import Array, Filler, Pair
from .plan import Plan

try:
    from ._kernel import Kernel

    BACKEND = "numpy" if os.environ.get("BYTEWINDOWS_BACKEND") == "numpy" else "c"
except ImportError:
    BACKEND = "numpy"

DTYPES = ("uint8", "int32", "int64", "uint16", "uint32")


@dataclass(frozen=True)
class Loader:
    """One rank's batches for one epoch. Use `dataclasses.replace` for another rank or epoch."""

    split: Split
    batch_size: int
    _: KW_ONLY
    seed: int
    epoch: int = 0
    rank: int = 0
    world_size: int = 1
    start: int = 0
    dtype: DTypeLike = "int32"
    backend: str | None = None
    """`"numpy"` or `"c"`, to override BACKEND."""

    plan: Plan = field(init=False, repr=False, compare=False)
    _filler: Filler = field(init=False, repr=False, compare=False)
    _batch: Any = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.split, Split):
            raise TypeError(f"split must come from corpus.split(), not be {self.split!r}")
        self.split.corpus.require_open()
        place = {"rank": self.rank, "world_size": self.world_size, "start": self.start}
        plan = Plan(
            self.split.n_windows, self.batch_size, seed=self.seed, epoch=self.epoch, **place
        )
        if plan.stride > plan.n_windows:
            too_few = f"the split has {plan.n_windows:,} windows, and a step takes {plan.stride:,}"
            warnings.warn(f"the epoch is empty: {too_few}", stacklevel=3)
        filler = Filler(self.split, plan, _dtype(self.dtype, self.split.corpus.token_type))
        fill = _kernel(filler).batch if _backend(self.backend) == "c" else filler.batch
        vars(self).update(plan=plan, _filler=filler, _batch=fill)
        if type(self).batch is Loader.batch:
            vars(self)["batch"] = fill  # Going through the method costs a tenth of a small batch.

    def __len__(self) -> int:
        return len(self.plan)

    def __iter__(self) -> Iterator[Pair]:
        return map(self.batch, range(len(self)))

    def __getitem__(self, step: int) -> Pair:
        return self.batch(step)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def batch(self, step: int, out: Array | None = None) -> Pair:
        """Return a step's inputs and targets.

        They are the halves of one `(2, batch_size, seq_len)` array, which is `out` or a new one.
        """
        pair: Pair = self._batch(step, out)
        return pair

    def positions(self, step: int) -> NDArray[np.int64]:
        """Return where the step's windows start, relative to the split."""
        self.split.corpus.require_open()
        return self._filler.positions(self.plan.checked(step))

    def windows(self, step: int) -> Array:
        """Return the step's windows whole, as `(batch_size, seq_len + 1)` of the corpus's type."""
        return self._filler.windows(self.plan.checked(step))

    def start_after(self, steps: int) -> int:
        """Return the `start` from which to resume after this many steps, on any number of ranks."""
        if not 0 <= integer("steps", steps) <= len(self):
            raise IndexError(f"the epoch has {len(self):,} steps, not {steps:,}")
        return self.plan.start + int(steps) * self.plan.stride


def _dtype(given: DTypeLike, token_type: str) -> np.dtype[Any]:
    try:
        dtype = np.dtype(given)
    except TypeError:
        dtype = np.dtype(object)
    if dtype not in map(np.dtype, DTYPES):
        raise ValueError(f"dtype must be one of {', '.join(DTYPES)}, not {given!r}")
    if not np.can_cast(token_type, dtype):
        wide = " or ".join(name for name in DTYPES if np.can_cast(token_type, name))
        raise ValueError(f"the dtype {dtype} is too narrow for {token_type} tokens; give {wide}")
    return dtype


def _backend(given: str | None) -> str:
    if given not in (None, "numpy", BACKEND):
        raise ValueError(f"the backend {given!r} is not available; BACKEND is {BACKEND!r}")
    return given or BACKEND


def _kernel(filler: Filler) -> "Kernel":
    split, plan, width = filler.split, filler.plan, filler.split.corpus.token_bytes
    return Kernel(
        filler.prepare,
        split.corpus._mapped,
        np.array([split.windows.firsts, split._first_bytes], np.int64).tobytes(),
        (split.n_windows, split.seq_len, split.stride * width, width, filler.dtype.itemsize),
        (plan.batch_size, plan.first, plan.stride, len(plan)),
        plan.order.bits,
        plan.order.keys,
    )
