"""Cutting a file into splits, by a preset or by shares."""

import re
from fractions import Fraction
from itertools import accumulate, pairwise

from django.core.exceptions import ValidationError

from bytewindows import ENWIK8_SPLITS
from bytewindows.corpus import ENWIK8_SIZE
from core.validators import NAME_PATTERN
from datasets.probes.base import SplitRange

SplitSpec = str | list[tuple[str, float]]
"""A preset's name, or shares. These are pairs, since PostgreSQL would reorder an object's keys."""

ENWIK8 = "enwik8"
DEFAULT_SHARES = {"train": 0.9, "val": 0.05, "test": 0.05}
MAX_SPLITS = 8
HINT = 'Give "enwik8", or shares in file order such as {"train": 0.9, "val": 0.05, "test": 0.05}.'


def parse_splits(given: object) -> SplitSpec:
    """Validate the splits that a user gave. Raises ValidationError."""
    if given == ENWIK8:
        return ENWIK8
    if not isinstance(given, dict) or not 0 < len(given) <= MAX_SPLITS:
        raise _invalid(f"{HINT} There can be {MAX_SPLITS} splits at most.")
    for name, share in given.items():
        if not re.fullmatch(NAME_PATTERN, name) or len(name) > 32:
            raise _invalid(f"{name[:40]!a} cannot be a split's name.")
        if type(share) not in (int, float) or not 0 < share <= 1:
            raise _invalid(f"The share of {name} must be a number above 0, and at most 1.")
    if abs((total := sum(given.values())) - 1) > 1e-6:
        raise _invalid(f"The shares must add up to 1, not to {total:g}.")
    return list(given.items())


def layout(spec: SplitSpec, size: int) -> list[SplitRange]:
    """Work out each split's offset and length in a file of this size."""
    if isinstance(spec, str):
        if size != ENWIK8_SIZE:
            raise _invalid(f"enwik8 has exactly {ENWIK8_SIZE:,} bytes, and this file has {size:,}.")
        return [
            SplitRange(name=name, offset=at, length=n) for name, (at, n) in ENWIK8_SPLITS.items()
        ]
    # As decimals: in floating point, 0.7 + 0.1 of 1,000 bytes would be 799.
    ends = [int(size * share) for share in accumulate(Fraction(str(share)) for _, share in spec)]
    cuts = zip(spec, pairwise([0, *ends[:-1], size]), strict=True)
    ranges = [
        SplitRange(name=name, offset=start, length=end - start) for (name, _), (start, end) in cuts
    ]
    if tiny := [each["name"] for each in ranges if each["length"] < 2]:
        raise _invalid(f"The file has {size:,} bytes, too few to give {tiny[0]} a window.")
    return ranges


def _invalid(message: str) -> ValidationError:
    return ValidationError({"splits": message})
