"""The exact batch that a loader would give, read without mapping the file."""

from typing import NamedTuple

from django.core.exceptions import ValidationError

from bytewindows import Plan
from core.errors import Conflict
from datasets import files
from datasets.models import Dataset

MAX_ROWS = 64
MAX_BYTES = 1024


class BatchRow(NamedTuple):
    position: int
    offset: int
    data: bytes
    """The inputs, then the last target. A long window is cut to its start."""

    @property
    def hex(self) -> str:
        return self.data.hex()


class BatchPreview(NamedTuple):
    steps: int
    rows: list[BatchRow]
    """At most MAX_ROWS of them."""


def batch(
    dataset: Dataset, *, split: str, seq_len: int, step: int, **arguments: int
) -> BatchPreview:
    """Read the rows of one step. `arguments` are passed to the loader's plan."""
    where = dataset.ranges[split]
    if seq_len >= where["length"]:
        raise ValidationError({"seq_len": f"{split} has only {where['length']:,} bytes."})
    try:
        plan = Plan(where["length"] - seq_len, **arguments)
        positions = plan.positions(step)[:MAX_ROWS].tolist()
    except (IndexError, ValueError) as error:
        raise ValidationError(f"{str(error)[0].upper()}{str(error)[1:]}.") from None
    offsets = [where["offset"] + position for position in positions]
    try:
        found = files.read_windows(
            dataset.path, dataset.known_stamp, offsets, min(seq_len, MAX_BYTES) + 1
        )
    except files.FileChanged as error:
        raise Conflict(str(error)) from None
    return BatchPreview(len(plan), list(map(BatchRow, positions, offsets, found)))
