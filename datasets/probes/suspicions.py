"""Notices a file that is being read as the wrong kind, which no check of the loader can."""

import math
import os
from collections.abc import Iterator

import numpy as np

from bytewindows import formats
from datasets.probes.shards import Shard, Shards
from datasets.probes.survey import entropy_bits

SAMPLE_BYTES = 1 << 20
MAX_SHARDS = 4
MIN_GAP_BITS = 0.2


def warnings(shards: Shards) -> list[str]:
    """Look at a few of the shards, and return at most one sentence."""
    step = -(-len(shards.all) // MAX_SHARDS)
    for shard in shards.all[::step]:
        subject = shard.name if len(shards.all) > 1 else "The file"
        for suspicion in _suspicions(shard, shards.token_type):
            return [f"{subject} {suspicion}"]
    return []


def _suspicions(shard: Shard, token_type: str) -> Iterator[str]:
    with shard.opened() as file:
        sample = os.pread(file.fileno(), SAMPLE_BYTES, shard.header)
    if kind := formats.kind_of(sample):
        yield f"is {kind}, and its header is read as data. Leave out the header's size."
    for wider in ("uint32", "uint16"):
        width = formats.TOKEN_TYPES[wider].itemsize
        is_possible = width > formats.TOKEN_TYPES[token_type].itemsize
        if is_possible and (shard.size - shard.header) % width == 0 and _has_width(sample, width):
            yield f"looks like {wider} tokens, but is read as {token_type}. Check its token type."


def _has_width(sample: bytes, width: int) -> bool:
    """Whether the upper half of each token of that width varies much less than the lower half.

    A vocabulary fills only part of a type's range, and its first ids are the commonest. In narrower
    data the two halves are alike, but for chance, which the second term allows for.
    """
    if not (count := len(sample) // width):
        return False
    data = np.frombuffer(sample, np.uint8, count * width)
    lower, upper = (entropy_bits(np.bincount(data[at::width])) for at in (0, width // 2))
    return lower - upper > MIN_GAP_BITS + 8 / math.sqrt(count)
