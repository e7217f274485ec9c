"""Computes a file's SHA-256, and each split's histogram and entropy, in one pass."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytewindows import VOCAB_SIZE
from datasets.probes.base import Progress, SplitRange, read

CHUNK = 1 << 20


def survey(
    path: str, size: int, splits: Sequence[SplitRange], progress: Progress
) -> dict[str, Any]:
    digest, counts = hashlib.sha256(), np.zeros((len(splits), VOCAB_SIZE), np.int64)
    with Path(path).open("rb") as file:
        for at in range(0, size, CHUNK):
            digest.update(chunk := read(file, at, min(CHUNK, size - at)))
            for split, histogram in zip(splits, counts, strict=True):
                start, end = split["offset"] - at, split["offset"] + split["length"] - at
                own = np.frombuffer(chunk, np.uint8)[max(start, 0) : max(end, 0)]
                histogram += np.bincount(own, minlength=VOCAB_SIZE)
            progress(at / size)
    named = zip(splits, counts, strict=True)
    return {
        "sha256": digest.hexdigest(),
        "whole": _describe(counts.sum(axis=0)),
        "splits": {split["name"]: _describe(histogram) for split, histogram in named},
    }


def _describe(histogram: NDArray[np.int64]) -> dict[str, Any]:
    shares = histogram[histogram > 0] / histogram.sum()
    entropy = abs(float((shares * np.log2(shares)).sum()))
    return {"histogram": histogram.tolist(), "distinct": len(shares), "entropy_bits": entropy}
