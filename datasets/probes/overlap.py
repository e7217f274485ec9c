"""Finds the windows of a later split that also occur in an earlier one, in bounded memory.

The later split's windows are hashed into a sorted table. The earlier split, of any size, is then
streamed past that table. As in the loader, no window crosses a file's end.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from bytewindows import Windows
from datasets.probes.base import Progress, SplitRange
from datasets.probes.shards import Shards

Hashes = NDArray[np.uint64]

MAX_WINDOWS = 12_000_000
"""The most windows of a later split to hash, at about 32 bytes each. A larger one is sampled."""
CHUNK = 1 << 20
MULTIPLIER = 0x9E3779B97F4A7C15
MAX_FILTER_BITS = 27
EXAMPLES = 5
EXCERPT = 300
MAX_COMPARED = 4 << 20


class Example(TypedDict):
    """A passage that occurs in both splits. Its offsets are from the dataset's start."""

    offset: int
    first_offset: int
    length: int
    excerpt_hex: str
    shard: str
    first_shard: str
    place: str
    first_place: str


class Overlap(NamedTuple):
    windows: int
    examined: int
    found: int
    examples: list[Example]

    @property
    def share(self) -> float:
        return self.found / self.examined


def overlap(
    shards: Shards, earlier: SplitRange, later: SplitRange, seq_len: int, progress: Progress
) -> Overlap:
    theirs, ours = (
        Windows(shards.sizes, split["offset"], split["length"], seq_len)
        for split in (earlier, later)
    )
    width, windows = seq_len + 1, ours.count
    every, total = -(-windows // MAX_WINDOWS), theirs.count + windows

    table = np.empty(-(-windows // every), np.uint64)
    for at, hashes in _hashes(shards, ours, width):
        chosen, place = hashes[-at % every :: every], -(-at // every)
        table[place : place + len(chosen)] = chosen
        progress(at / total)
    order = np.argsort(table).astype(np.int32)
    table = table[order]

    sources = _search(
        table, _hashes(shards, theirs, width), lambda at: progress((windows + at) / total)
    )

    in_file_order = np.empty_like(sources)
    for at in range(0, len(table), CHUNK):  # A search marks only the first of equal hashes.
        some = slice(at, at + CHUNK)
        in_file_order[order[some]] = sources[np.searchsorted(table, table[some])]
    del table, order, sources
    examples = _examples(shards, theirs, ours, in_file_order, every, width)
    return Overlap(windows, len(in_file_order), int((in_file_order >= 0).sum()), examples)


def _search(
    table: Hashes, chunks: Iterator[tuple[int, Hashes]], progress: Progress
) -> NDArray[np.int64]:
    """Find, for each of the sorted hashes, a window of the chunks that has it, or -1."""
    shift = np.uint64(64 - min(len(table).bit_length() + 4, MAX_FILTER_BITS))
    prefilter, sources = np.zeros(1 << 64 - int(shift), bool), np.full(len(table), -1, np.int64)
    is_first, wasted = np.concatenate([[True], table[1:] != table[:-1]]), len(table)
    for at, hashes in chunks:
        # The prefilter rejects a window by reading one byte, where a search reads twenty. It is
        # rebuilt when too many windows pass it only to match a hash that is already found.
        if wasted >= len(table) / 4:
            if not len(missing := table[is_first & (sources < 0)]):
                break
            prefilter[:], wasted = False, 0
            prefilter[np.right_shift(missing, shift, out=missing).view(np.int64)] = True
        rows = np.flatnonzero(prefilter.take((hashes >> shift).view(np.int64)))
        rows = rows[np.argsort(hashes[rows])]  # So that the search walks the table once.
        slots = np.minimum(np.searchsorted(table, hashes[rows]), len(table) - 1)
        matches = table[slots] == hashes[rows]
        is_new = matches & (sources[slots] < 0)
        sources[slots[is_new]] = at + rows[is_new]
        wasted += int(matches.sum() - is_new.sum())
        progress(at)
    return sources


def _hashes(shards: Shards, windows: Windows, width: int) -> Iterator[tuple[int, Hashes]]:
    """Yield every window's hash, in chunks, each with its first window's number.

    The hash is Σ token[j] × MULTIPLIER^(j+1) mod 2^64, taken from the differences of a running sum.
    """
    per_chunk = min(CHUNK, windows.count)
    powers = np.full(per_chunk + width - 1, MULTIPLIER, np.uint64).cumprod()
    inverses = np.full(per_chunk, pow(MULTIPLIER, -1, 2**64), np.uint64)
    inverses[0] = 1
    inverses.cumprod(out=inverses)
    sums = np.zeros(len(powers) + 1, np.uint64)
    for first, end in pairwise([*windows.firsts.tolist(), windows.count]):
        for at in range(first, end, per_chunk):
            count = min(per_chunk, end - at)
            data = shards.read(int(windows.positions(at)), count + width - 1)
            running = sums[1 : len(data) + 1]
            np.multiply(data, powers[: len(data)], out=running).cumsum(out=running)
            hashes = sums[width : width + count] - sums[:count]
            hashes *= inverses[:count]
            yield at, hashes


def _examples(
    shards: Shards,
    theirs: Windows,
    ours: Windows,
    sources: NDArray[np.int64],
    every: int,
    width: int,
) -> list[Example]:
    """Pick examples from the longest runs of matching windows, and verify them token for token."""
    edges = np.flatnonzero(np.diff(sources >= 0, prepend=False, append=False))
    starts, ends = edges.reshape(-1, 2).T
    examples = []
    for run in np.argsort(starts - ends, kind="stable")[:EXAMPLES].tolist():
        start, last = int(starts[run]), int(ends[run]) - 1
        # A passage often opens or closes with boilerplate, whose source may lie elsewhere.
        passages = (
            _passage(shards, _Spot.of(theirs, int(sources[row])), _Spot.of(ours, row * every))
            for row in (start, (start + last) // 2, last)
        )
        if (longest := max(passages, key=lambda each: each["length"]))["length"] >= width:
            examples.append(longest)
    return examples


class _Spot(NamedTuple):
    """Where a window starts, and how many tokens of its split and file lie to each side of that."""

    offset: int
    before: int
    after: int

    @classmethod
    def of(cls, windows: Windows, number: int) -> Self:
        offset, piece = int(windows.positions(number)), windows.piece_of(number)
        return cls(offset, offset - int(windows.starts[piece]), int(windows.ends[piece]) - offset)


def _passage(shards: Shards, source: _Spot, copy: _Spot) -> Example:
    """Extend a match at these two spots in both directions."""
    before = min(MAX_COMPARED, source.before, copy.before)
    after = min(MAX_COMPARED, source.after, copy.after)
    theirs, ours = (shards.read(spot.offset - before, before + after) for spot in (source, copy))
    differs = np.concatenate([[True], ours != theirs, [True]])
    back, forward = int(differs[before::-1].argmax()), int(differs[before + 1 :].argmax())
    offset, first_offset = copy.offset - back, source.offset - back
    return Example(
        offset=offset,
        first_offset=first_offset,
        length=back + forward,
        excerpt_hex=ours[before - back : before + forward][:EXCERPT].tobytes().hex(),
        shard=shards.all[shards.locate(offset)[0]].name,
        first_shard=shards.all[shards.locate(first_offset)[0]].name,
        place=shards.place(offset),
        first_place=shards.place(first_offset),
    )
