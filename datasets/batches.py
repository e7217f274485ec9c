"""The exact batch that a loader would give, read without mapping any file."""

from typing import NamedTuple

import numpy as np
from django.core.exceptions import ValidationError

from bytewindows import Plan, Windows
from core.errors import Conflict
from datasets import files, splits
from datasets.models import Dataset

MAX_ROWS = 64
MAX_TOKENS = 1024


class BatchRow(NamedTuple):
    position: int
    offset: int
    shard: str
    shard_offset: int
    data: bytes
    """The inputs, then the last target. A long window is cut to its start."""
    tokens: list[int]

    @property
    def hex(self) -> str:
        return self.data.hex()


class BatchPreview(NamedTuple):
    steps: int
    rows: list[BatchRow]
    """At most MAX_ROWS of them."""


def batch(
    dataset: Dataset, *, split: str, seq_len: int, stride: int, step: int, **arguments: int
) -> BatchPreview:
    """Read the rows of one step. `arguments` are passed to the loader's plan."""
    where, shards = dataset.ranges[split], dataset.files
    splits.require_window(shards, where, seq_len)
    windows = Windows(shards.sizes, where["offset"], where["length"], seq_len, stride)
    try:
        plan = Plan(windows.count, **arguments)
        offsets = windows.positions(plan.positions(step)[:MAX_ROWS]).tolist()
    except (IndexError, ValueError) as error:
        raise ValidationError(f"{str(error)[0].upper()}{str(error)[1:]}.") from None

    def row(offset: int) -> BatchRow:
        (number, within), width = shards.locate(offset), shards.dtype.itemsize
        shard, length = shards.all[number], min(seq_len, MAX_TOKENS) + 1
        try:
            data = files.read_unchanged(shard, shard.header + within * width, length * width)
        except files.FileChanged as error:
            raise Conflict(str(error)) from None
        tokens = np.frombuffer(data, shards.dtype).tolist()
        return BatchRow(offset - where["offset"], offset, shard.name, within, data, tokens)

    return BatchPreview(len(plan), list(map(row, offsets)))
