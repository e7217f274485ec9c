"""A dataset's files, read plainly. The loader is checked against this, so it shares none of it."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bytewindows import Corpus
from bytewindows.formats import TOKEN_TYPES, open_regular
from datasets.probes.base import TRUNCATED, SplitRange

Tokens = NDArray[Any]
CHUNK = 1 << 22


class FileStamp(NamedTuple):
    """Identifies a file's contents without reading them. Unlike mtime, ctime cannot be set back."""

    size: int
    inode: int
    changed_ns: int

    @classmethod
    def of(cls, found: os.stat_result) -> Self:
        return cls(found.st_size, found.st_ino, found.st_ctime_ns)


class Shard(NamedTuple):
    """One of a dataset's files. It is stored as a list, in this order."""

    name: str
    path: str
    """With links followed."""
    header: int
    size: int
    inode: int
    changed_ns: int
    sha256: str = ""

    @property
    def stamp(self) -> FileStamp:
        return FileStamp(self.size, self.inode, self.changed_ns)

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """Open it, unless its path has come to lead to another file, which may be anybody's."""
        with open_regular(Path(self.path)) as (file, found):
            if FileStamp.of(found) != self.stamp:
                raise EOFError(
                    TRUNCATED if found.st_size < self.size else f"{self.name} has changed"
                )
            yield file


class Shards:
    """The files as one run of tokens."""

    def __init__(self, shards: Sequence[Sequence[Any]], token_type: str) -> None:
        self.all = [Shard(*each) for each in shards]
        self.token_type, self.dtype = token_type, TOKEN_TYPES[token_type]
        self.sizes = [(each.size - each.header) // self.dtype.itemsize for each in self.all]
        *self.starts, self.size = accumulate(self.sizes, initial=0)

    @property
    def unit(self) -> str:
        return "byte" if self.dtype.itemsize == 1 else "token"

    def open(self) -> Corpus:
        paths, headers = [each.path for each in self.all], [each.header for each in self.all]
        corpus = Corpus(paths, self.token_type, headers)
        for shard in self.all:
            with shard.opened():
                pass
        return corpus

    def locate(self, offset: int) -> tuple[int, int]:
        """Return the number of the shard that has this token, and the token's place in it."""
        number = bisect_right(self.starts, offset) - 1
        return number, offset - self.starts[number]

    def place(self, offset: int) -> str:
        """Say where a token is, by its shard if there are several."""
        number, within = self.locate(offset)
        return f"{self.unit} {within:,}" + f" of {self.all[number].name}" * (len(self.all) > 1)

    def read(self, offset: int, count: int) -> Tokens:
        """Read so many tokens of one shard, or raise EOFError."""
        number, within = self.locate(offset)
        shard, width = self.all[number], self.dtype.itemsize
        with shard.opened() as file:
            data = os.pread(file.fileno(), count * width, shard.header + within * width)
        if len(data) < count * width:
            raise EOFError(TRUNCATED)
        return np.frombuffer(data, self.dtype)

    def parts(self, split: SplitRange) -> Iterator[tuple[int, int]]:
        """Yield the offset and the length of the split's part of each shard."""
        first, last = split["offset"], split["offset"] + split["length"]
        for start, size in zip(self.starts, self.sizes, strict=True):
            if (begin := max(start, first)) < (end := min(start + size, last)):
                yield begin, end - begin

    def chunks(self, split: SplitRange) -> Iterator[tuple[int, int]]:
        """Yield the same parts, cut to a length that is comfortable to read at once."""
        for offset, length in self.parts(split):
            for at in range(offset, offset + length, CHUNK):
                yield at, min(CHUNK, offset + length - at)

    def longest_part(self, split: SplitRange) -> int:
        return max((length for _, length in self.parts(split)), default=0)
