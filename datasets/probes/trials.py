"""Tests of the real loader on one split. Each returns its evidence, or raises TrialFailed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bytewindows import Loader
from bytewindows.loader import DTYPES
from datasets.probes.shards import Shards

STEPS = 64
MAX_TOKENS = 1 << 24
MAX_WINDOWS = 1 << 20
RANKS = 4
MIN_WINDOWS_TO_COMPARE = 256
"""With fewer windows, two orders could begin alike by chance."""


class TrialFailed(Exception):
    pass


@dataclass(frozen=True)
class Evidence:
    text: str
    is_sampled: bool


def matches_the_file(loader: Loader, shards: Shards) -> Evidence:
    split, steps = loader.split, _sample_steps(loader)
    for step in steps:
        for position, inputs, targets in zip(
            loader.positions(step), *loader.batch(step), strict=True
        ):
            if not _is_window(loader, shards, offset := split.offset + int(position)):
                raise TrialFailed(
                    f"step {step:,} names the position {position:,}, which is no window"
                )
            window = shards.read(offset, split.seq_len + 1)
            for name, got, wanted in (
                ("inputs", inputs, window[:-1]),
                ("targets", targets, window[1:]),
            ):
                if not np.array_equal(got, wanted):
                    raise TrialFailed(
                        f"in step {step:,}, the {name} at {shards.place(offset)} are not the file's"
                    )
    return _evidence(len(steps) * loader.batch_size, loader, "equal a plain read of the file")


def ids_in_range(loader: Loader, shards: Shards) -> Evidence:
    """Check that no dtype puts an id outside the token type's range, as a wrong sign would."""
    ids_of_type, steps = 256**shards.dtype.itemsize, _sample_steps(loader)
    lowest, highest = ids_of_type, 0
    for each in (replace(loader, dtype=name) for name in DTYPES if np.can_cast(shards.dtype, name)):
        for step in steps:
            ids = np.stack(each.batch(step))
            lowest, highest = min(lowest, int(ids.min())), max(highest, int(ids.max()))
            if lowest < 0 or highest >= ids_of_type:
                raise TrialFailed(
                    f"step {step:,} has ids from {lowest} to {highest} as {each.dtype}"
                )
    return _evidence(len(steps) * loader.batch_size, loader, f"have ids from {lowest} to {highest}")


def reproducible(loader: Loader, shards: Shards) -> Evidence:
    second, steps = replace(loader), _sample_steps(loader)
    batches = {step: np.stack(loader.batch(step)).astype(shards.dtype) for step in steps}
    for step in reversed(steps):
        if not np.array_equal(np.stack(second.batch(step)), batches[step]):
            raise TrialFailed(f"two loaders with the same arguments differ at step {step:,}")
    return _evidence(len(steps) * loader.batch_size, loader, "are the same from a second loader")


def varies(loader: Loader, shards: Shards) -> Evidence:
    """Check that the seed, epoch and rank each change the positions. The tokens may repeat."""
    if loader.split.n_windows < MIN_WINDOWS_TO_COMPARE:
        return Evidence(
            f"not judged: it has under {MIN_WINDOWS_TO_COMPARE} windows", is_sampled=False
        )
    baseline = replace(loader, batch_size=8, world_size=2)
    others = {
        "seed": replace(baseline, seed=baseline.seed + 1),
        "epoch": replace(baseline, epoch=baseline.epoch + 1),
        "rank": replace(baseline, rank=1),
    }
    for step in (steps := _sample_steps(baseline)):
        for name, other in others.items():
            if np.array_equal(other.positions(step), baseline.positions(step)):
                raise TrialFailed(f"another {name} gives the same windows at step {step:,}")
    return Evidence(f"each differs at all of {len(steps)} steps", len(steps) < len(baseline))


def ranks_are_disjoint(loader: Loader, shards: Shards) -> Evidence:
    ranks = min(RANKS, loader.split.n_windows)
    taken, counts = np.unique(
        np.concatenate(list(_positions_by_rank(loader, ranks))), return_counts=True
    )
    if counts.max() > 1:
        raise TrialFailed(f"the window at {taken[counts.argmax()]:,} is taken {counts.max()} times")
    return _evidence(len(taken), loader, f"are each taken once by {ranks} ranks")


def stays_inside(loader: Loader, shards: Shards) -> Evidence:
    split, [taken] = loader.split, _positions_by_rank(loader, ranks=1)
    first, last = split.offset + int(taken.min()), split.offset + int(taken.max()) + split.seq_len
    if first < split.offset or last >= split.offset + split.length:
        raise TrialFailed(f"its windows reach from {shards.unit} {first:,} to {last:,}")
    starts = split.offset + taken
    first_shard, last_shard = (
        np.searchsorted(shards.starts, starts + n, side="right") for n in (0, split.seq_len)
    )
    for offset in starts[first_shard != last_shard][:1].tolist():
        raise TrialFailed(f"the window at {shards.place(offset)} crosses that shard's end")
    return _evidence(len(taken), loader, f"lie within {shards.unit}s {first:,} to {last:,}")


TRIALS: dict[str, tuple[str, Callable[[Loader, Shards], Evidence]]] = {
    "matches_file": (
        "Targets are inputs shifted by one, and both match the file",
        matches_the_file,
    ),
    "ids_in_range": ("Ids are in range", ids_in_range),
    "reproducible": ("The same arguments give the same batches", reproducible),
    "varies": ("Another seed, epoch or rank does not", varies),
    "ranks_disjoint": ("Ranks are disjoint", ranks_are_disjoint),
    "inside_split": ("No window leaves its split or its file", stays_inside),
}


def _is_window(loader: Loader, shards: Shards, offset: int) -> bool:
    split, last = loader.split, offset + loader.split.seq_len
    is_inside = split.offset <= offset and last < split.offset + split.length
    return is_inside and shards.locate(offset)[0] == shards.locate(last)[0]


def _sample_steps(loader: Loader) -> list[int]:
    """Pick steps that are evenly spread from the epoch's first to its last."""
    count = min(max(MAX_TOKENS // (loader.batch_size * loader.split.seq_len), 2), STEPS)
    return sorted({n * (len(loader) - 1) // (count - 1) for n in range(count)})


def _positions_by_rank(loader: Loader, ranks: int) -> Iterator[NDArray[np.int64]]:
    """Yield the positions that each rank takes at the start of the epoch, in four large steps."""
    each = min(loader.split.n_windows, MAX_WINDOWS) // ranks
    steps = 4 if each % 4 == 0 else 1
    for rank in range(ranks):
        own = replace(loader, batch_size=each // steps, world_size=ranks, rank=rank)
        yield np.concatenate([own.positions(step) for step in range(steps)])


def _evidence(examined: int, loader: Loader, finding: str) -> Evidence:
    if examined < (windows := loader.split.n_windows):
        return Evidence(f"{examined:,} of {windows:,} windows {finding}", is_sampled=True)
    return Evidence(f"all {windows:,} windows {finding}", is_sampled=False)
