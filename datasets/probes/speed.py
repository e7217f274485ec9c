"""Measures the loader's speed against the slicing loop that most training scripts have."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, islice, product, repeat
from typing import Any

import numpy as np

from bytewindows import BACKEND, Loader, Split
from bytewindows.formats import TOKEN_TYPES
from datasets.probes.base import TRUNCATED, Progress, SplitRange
from datasets.probes.shards import Shards

Work = Callable[[int], object]
"""Makes the given number of batches."""

ROUNDS = 7
ROUND_S = 0.04


def sweep(
    shards: Shards,
    split: SplitRange,
    seq_lens: Sequence[int],
    batch_sizes: Sequence[int],
    progress: Progress,
) -> dict[str, Any]:
    points, shapes = [], list(product(seq_lens, batch_sizes))
    with shards.open() as corpus:
        for seq_len, batch_size in shapes:
            points.append(
                _point(corpus.split(split["offset"], split["length"], seq_len), batch_size)
            )
            progress(len(points) / len(shapes))
    host = {"host": platform.node(), "cpus": os.cpu_count(), "machine": platform.machine()}
    host |= {"token_bytes": shards.dtype.itemsize}
    return {"points": points, "backend": BACKEND, "numpy": np.__version__, **host}


def with_loader(loader: Loader) -> Work:
    """Make batches with the loader. Each call continues the epoch, so no window is cached."""
    out = np.empty((2, loader.batch_size, loader.split.seq_len), loader.dtype)
    steps = chain.from_iterable(repeat(range(len(loader))))

    def work(batches: int) -> None:
        for step in islice(steps, batches):
            _inputs, _targets = loader.batch(step, out=out)

    return work


def with_slicing(split: Split, batch_size: int) -> Work:
    """Make batches as nanoGPT does: a memmap, a slice and `astype` for each row, and `stack`.

    That loop knows only one file, so it gets the split's longest part of one.
    """
    corpus, windows = split.corpus, split.windows
    piece = int((windows.ends - windows.starts).argmax())
    file, tokens = int(windows.files[piece]), int(windows.ends[piece] - windows.starts[piece])
    within = int(windows.starts[piece]) - sum(corpus.sizes[:file])
    first_byte = corpus.headers[file] + within * corpus.token_bytes
    try:
        data = np.memmap(
            corpus.paths[file], TOKEN_TYPES[corpus.token_type], "r", first_byte, tokens
        )
    except ValueError as error:
        raise EOFError(TRUNCATED) from error
    rng, length = np.random.default_rng(0), split.seq_len

    def work(batches: int) -> None:
        for _ in range(batches):
            starts = rng.integers(tokens - length, size=batch_size).tolist()
            _inputs = np.stack([data[at : at + length].astype(np.int64) for at in starts])
            _targets = np.stack([data[at + 1 : at + 1 + length].astype(np.int64) for at in starts])

    return work


def race(works: Mapping[str, Work], rounds: int = ROUNDS) -> dict[str, list[float]]:
    """Measure each one's batches a second in each round. They take turns, to share any noise."""
    counts = {name: _batches_in_a_round(work) for name, work in works.items()}
    rates: dict[str, list[float]] = {name: [] for name in works}
    for _, (name, work) in product(range(rounds), works.items()):
        rates[name].append(counts[name] / _seconds(work, counts[name]))
    return rates


def _point(split: Split, batch_size: int) -> dict[str, float]:
    loader = Loader(split, batch_size, seed=0, dtype="int64")
    rates = race({"loader": with_loader(loader), "slicing": with_slicing(split, batch_size)})
    ours, theirs = map(statistics.median, rates.values())
    batch_bytes = batch_size * split.seq_len * split.corpus.token_bytes
    return {
        "seq_len": split.seq_len,
        "batch_size": batch_size,
        "windows_per_s": ours * batch_size,
        "tokens_per_s": ours * batch_size * split.seq_len,
        "bytes_per_s": ours * batch_bytes,
        "lowest_bytes_per_s": min(rates["loader"]) * batch_bytes,
        "highest_bytes_per_s": max(rates["loader"]) * batch_bytes,
        "slicing_bytes_per_s": theirs * batch_bytes,
        "speedup": ours / theirs,
    }


def _batches_in_a_round(work: Work) -> int:
    """Calibrate how many batches take ROUND_S. This is also the warm-up."""
    count = 1
    while _seconds(work, count) < ROUND_S / 2:
        count *= 2
    return max(round(count * ROUND_S / _seconds(work, count)), 1)


def _seconds(work: Work, batches: int) -> float:
    began = time.perf_counter()
    work(batches)
    return time.perf_counter() - began
