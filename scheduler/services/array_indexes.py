"""An array's indexes, written as Slurm's `--array` takes them."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

PART = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([0-9]{1,9}))?)?")


class Indexes(NamedTuple):
    numbers: list[int]
    cap: int | None

    @property
    def step(self) -> int:
        """The distance between neighbours if it is always the same, and otherwise 1."""
        steps = {after - before for before, after in pairwise(self.numbers)}
        return steps.pop() if len(steps) == 1 else 1


def read(text: str, *, limit: int) -> Indexes:
    """Parse `0-99` or `1,3,10-20:2`, with `%4` at the end for a cap. Raises ValueError."""
    parts, percent, cap = "".join(text.split()).partition("%")
    parts = parts[1:-1] if parts.startswith("[") and parts.endswith("]") else parts
    if percent and not re.fullmatch("0*[1-9][0-9]{0,8}", cap):
        raise ValueError("After %, give how many may run at once.")
    ranges = []
    for part in parts.split(",", limit):
        if not (match := PART.fullmatch(part)):
            raise ValueError(f"{part[:30]!r} is not an index, or a range such as 0-99 or 0-99:2.")
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if last < first or not step:
            raise ValueError(f"The range {part} must count upwards.")
        ranges.append(range(first, last + 1, step))
    if (count := sum(map(len, ranges))) > limit:
        raise ValueError(f"An array holds at most {limit:,} jobs, not {count:,}.")
    return Indexes(sorted({n for each in ranges for n in each}), int(cap) if percent else None)


def write(numbers: Sequence[int]) -> str:
    """Fold rising numbers into ranges, as `read` takes them."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
