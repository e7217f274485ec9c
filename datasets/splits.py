"""Cutting a dataset into splits: by a preset, by shares, or by its files' names."""

import glob
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError

from bytewindows import ENWIK8_SPLITS
from bytewindows.corpus import ENWIK8_SIZE
from bytewindows.finding import matching
from core.validators import NAME_PATTERN
from datasets.probes.base import SplitRange
from datasets.probes.shards import Shards

SplitSpec = str | list[tuple[str, Any]]
"""A preset's name, or each split's share or pattern. PostgreSQL would reorder an object's keys."""

ENWIK8 = "enwik8"
DEFAULT_SHARES = {"train": 0.9, "val": 0.05, "test": 0.05}
MAX_SPLITS = 8
HINT = (
    'Give "enwik8", shares in file order such as {"train": 0.9, "val": 0.1}, '
    'or files such as {"train": "train*.bin", "val": "val.bin"}.'
)
SPLIT_IN_NAME = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?|eval|dev)|(?P<test>test))"
    r"(?![a-z])",
    re.IGNORECASE,
)


def parse_splits(given: object) -> SplitSpec | None:
    """Validate the splits that a user gave, if any. Raises ValidationError."""
    if given is None or given == ENWIK8:
        return None if given is None else ENWIK8
    if not isinstance(given, dict) or not 0 < len(given) <= MAX_SPLITS:
        raise _invalid(f"{HINT} There can be {MAX_SPLITS} splits at most.")
    for name in given:
        if not re.fullmatch(NAME_PATTERN, name) or len(name) > 32:
            raise _invalid(f"{name[:40]!a} cannot be a split's name.")
    if all(isinstance(each, str) and _as_number(each) is None for each in given.values()):
        return list(given.items())
    for name, share in given.items():
        if type(share) not in (int, float) or not 0 < share <= 1:
            raise _invalid(f"The share of {name} must be a number above 0, and at most 1.")
    if abs((total := sum(given.values())) - 1) > 1e-6:
        raise _invalid(f"The shares must add up to 1, not to {total:g}.")
    return list(given.items())


def from_text(text: str) -> object:
    """Read `enwik8`, `train=0.9, val=0.1` or `train=train.bin, val=val.bin`, for `parse_splits`."""
    if (text := text.strip()) in ("", ENWIK8):
        return text or None
    words = re.sub("[,=:]", " ", text).split()
    if len(words) % 2:
        raise ValidationError("Write enwik8, or such as train=0.9, val=0.1.")
    if len(set(words[::2])) < len(words[::2]):
        raise ValidationError("Each split needs a name of its own.")
    values = (word if (number := _as_number(word)) is None else number for word in words[1::2])
    return dict(zip(words[::2], values, strict=True))


def by_default(files: Sequence[Path]) -> SplitSpec:
    """Go by the files' names where they tell of splits, since shares would mix those."""
    named = {file: found for file in files if (found := SPLIT_IN_NAME.search(file.name))}
    kind = main_kind(list(named) or files)
    groups = defaultdict[str | None, dict[Path, re.Match[str]]](dict)
    for file, found in named.items():
        if kind_of(file) == kind:
            groups[found.lastgroup][file] = found
    if len(groups) < 2:
        return list(DEFAULT_SHARES.items())
    return [(n, _pattern(files, groups[n], kind)) for n in DEFAULT_SHARES if n in groups]


def _pattern(files: Sequence[Path], wanted: Mapping[Path, re.Match[str]], kind: str) -> str:
    """Find a pattern for just these of the files, which would take in later shards too."""
    word = next(iter(wanted.values()))
    for pattern in (f"*{word[0]}*{kind}", f"{glob.escape(word.string[: word.end()])}*{kind}"):
        if set(matching(files, pattern)) == wanted.keys():
            return pattern
    raise _invalid(f"It is not clear which files are in {word.lastgroup}. Say so for each split.")


def mixes_named_splits(spec: SplitSpec, files: Sequence[Path]) -> bool:
    """Whether shares cut across files whose names or folders tell of different splits."""
    found = (SPLIT_IN_NAME.search(f.name) or SPLIT_IN_NAME.fullmatch(f.parent.name) for f in files)
    return not patterns(spec) and len({each.lastgroup for each in found if each}) > 1


def patterns(spec: SplitSpec) -> list[str]:
    """Return each split's pattern, or none if the splits are not files."""
    return [] if isinstance(spec, str) else [each for _, each in spec if isinstance(each, str)]


def file_groups(spec: SplitSpec, files: Sequence[Path]) -> list[list[Path]]:
    """Return each split's files, or else all files as one group."""
    if isinstance(spec, str) or not patterns(spec):
        return [list(files)]
    taken: dict[Path, str] = {}
    groups = [matching(files, pattern) for _, pattern in spec]
    for (name, pattern), group in zip(spec, groups, strict=True):
        if not group:
            raise _invalid(f"No file's name matches {pattern[:80]!a}, for {name}.")
        for file in group:
            if taken.setdefault(file, name) != name:
                raise _invalid(f"{file.name} would be in both {taken[file]} and {name}.")
    return groups


def layout(spec: SplitSpec, shards: Shards, group_sizes: Sequence[int] = ()) -> list[SplitRange]:
    """Work out each split's offset and length. `group_sizes` counts each split's files."""
    size, unit = shards.size, shards.unit
    if isinstance(spec, str):
        if (size, unit) != (ENWIK8_SIZE, "byte"):
            has = f"this file has {size:,} {unit}s"
            raise _invalid(f"enwik8 has exactly {ENWIK8_SIZE:,} bytes, and {has}.")
        return [
            SplitRange(name=name, offset=at, length=n) for name, (at, n) in ENWIK8_SPLITS.items()
        ]
    if patterns(spec):
        ends = [sum(shards.sizes[:count]) for count in accumulate(group_sizes)]
    else:
        # As decimals: in floating point, 0.7 + 0.1 of 1,000 tokens would be 799.
        ends = [int(size * part) for part in accumulate(Fraction(str(share)) for _, share in spec)]
    cuts = zip(spec, pairwise([0, *ends[:-1], size]), strict=True)
    ranges = [
        SplitRange(name=name, offset=start, length=end - start) for (name, _), (start, end) in cuts
    ]
    if tiny := [each["name"] for each in ranges if shards.longest_part(each) < 2]:
        raise _invalid(f"There are {size:,} {unit}s, too few to give {tiny[0]} a window.")
    return ranges


def require_window(shards: Shards, split: SplitRange, seq_len: int) -> None:
    if (longest := shards.longest_part(split)) <= seq_len:
        has = f"{longest:,} {shards.unit}s" + " in one file at most" * (longest < split["length"])
        raise ValidationError({"seq_len": f"{split['name']} has {has}, too few for such a window."})


def kind_of(file: Path) -> str:
    """Return the suffix, unless that only numbers the shard."""
    return "" if file.suffix[1:2].isdecimal() else file.suffix


def main_kind(files: Sequence[Path]) -> str:
    """Return the kind that holds the data. The others may be scripts, notes or the raw text."""

    def likelihood(file: Path) -> tuple[bool, int]:
        return file.suffix in (".bin", ".npy"), file.stat().st_size if file.exists() else 0

    return kind_of(max(files, key=likelihood))


def _as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _invalid(message: str) -> ValidationError:
    return ValidationError({"splits": message})
