"""Hashes the shards that have no hash yet, and gives each split's histogram and entropy."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datasets.probes.base import Progress, SplitRange, sub_progress
from datasets.probes.shards import Shard, Shards

BINS, MAX_IDS = 256, 1 << 22
"""Ids beyond MAX_IDS count as one. No vocabulary is that large."""
MAX_COUNTED = 1 << 28
"""Of a split with more tokens in several shards, about this many count. So one changed shard does
not have all the others read again."""
BLOCK = 1 << 20

Counts = NDArray[np.int64]


def survey(shards: Shards, splits: Sequence[SplitRange], progress: Progress) -> dict[str, Any]:
    """Without splits, it only hashes."""
    unhashed = [each for each in shards.all if not each.sha256]
    hashing = sub_progress(progress, 0, 0.5 if splits else 1)
    found: dict[str, Any] = {"hashes": dict(_hashes(unhashed, hashing))}
    if splits:
        found["contents"] = _contents(shards, splits, sub_progress(progress, 0.5, 1))
    return found


def entropy_bits(counts: Counts) -> float:
    shares = counts[counts > 0] / counts.sum()
    return abs(float((shares * np.log2(shares)).sum()))


def _hashes(shards: Sequence[Shard], progress: Progress) -> Iterator[tuple[str, str]]:
    done, total = 0, sum(each.size for each in shards)
    for shard in shards:
        digest = hashlib.sha256()
        with shard.opened() as file:
            while block := file.read(BLOCK):
                digest.update(block)
                progress(min((done := done + len(block)) / max(total, 1), 1))
        yield shard.name, digest.hexdigest()


def _contents(shards: Shards, splits: Sequence[SplitRange], progress: Progress) -> dict[str, Any]:
    ids = min(256**shards.dtype.itemsize, MAX_IDS)
    counts, weighted = {}, np.zeros(ids, np.int64)
    for split in splits:
        every = 1 if len(shards.all) == 1 else -(-split["length"] // MAX_COUNTED)
        counts[split["name"]] = own = np.zeros(ids, np.int64)
        for offset, length in shards.chunks(split):
            tokens = shards.read(offset, -(-length // every))
            seen = np.bincount(np.minimum(tokens, ids - 1) if ids == MAX_IDS else tokens)
            own[: len(seen)] += seen
            progress(offset / shards.size)
        weighted += own * every
    width = int(np.flatnonzero(weighted)[-1]) // BINS + 1
    return {
        "whole": _describe(weighted, width),
        "splits": {name: _describe(own, width) for name, own in counts.items()},
        "bin_width": width,
        "sampled": sum(int(own.sum()) for own in counts.values()) < shards.size,
    }


def _describe(counts: Counts, bin_width: int) -> dict[str, Any]:
    return {
        "histogram": counts[: BINS * bin_width].reshape(BINS, bin_width).sum(axis=1).tolist(),
        "distinct": int(np.count_nonzero(counts)),
        "entropy_bits": entropy_bits(counts),
    }
