"""Mapped files of tokens, and their splits."""

import mmap
import os
import warnings
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import formats
from .arguments import integer, set_whole
from .mapping import File, map_files
from .windows import Windows

VOCAB_SIZE = 256
ENWIK8_SIZE = 100_000_000
ENWIK8_SPLITS = {
    "train": (0, 90_000_000),
    "val": (90_000_000, 5_000_000),
    "test": (95_000_000, 5_000_000),
}
"""The offset and length of each of enwik8's standard splits."""

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]


class Corpus:
    """Files of tokens, mapped read-only. None may shrink meanwhile: Linux kills such a reader.

    Sizes, offsets and positions count tokens, through the files in the given order. `header` is
    the bytes to skip in each file, or a number for each.
    """

    def __init__(
        self,
        path: Paths = (),
        token_type: DTypeLike = "uint8",
        header: int | Sequence[int] = 0,
        *,
        path_or_paths: Paths = (),
    ) -> None:
        self.paths = _absolute(path or path_or_paths)
        self.path, self.token_type = self.paths[0], formats.token_type_name(token_type)
        self.token_bytes = formats.TOKEN_TYPES[self.token_type].itemsize
        self.headers = _headers(header, len(self.paths))
        self._files = list(map(File.at, self.paths))
        self.sizes = tuple(
            formats.count_tokens(file.path, file.size, self.token_type, skipped)
            for file, skipped in zip(self._files, self.headers, strict=True)
        )
        self.size = sum(self.sizes)
        if not self.size:
            raise ValueError(f"{self._name} is empty")
        mapped, starts = map_files(self._files)
        self._mapped = [mapped]  # Empty once it is closed. The C kernel shares the list.
        tokens_before = np.cumsum([0, *self.sizes[:-1]])
        self._shifts = np.add(starts, self.headers) - tokens_before * self.token_bytes
        """For each file, what to add to a position in bytes to find it in the mapping."""
        if self.token_bytes > 1 and not self.headers[0] and (kind := formats.kind_of(mapped[:8])):
            hint = "Corpus.from_headers skips it"
            warnings.warn(
                f"{self.path} is {kind}, whose header is read as tokens; {hint}", stacklevel=2
            )

    @classmethod
    def from_headers(cls, path_or_paths: Paths) -> Self:
        """Open `.npy` files or llm.c's shards, which say their own token type and header size."""
        return cls._from_headers(path_or_paths, formats.NPY, formats.LLMC)

    @classmethod
    def from_npy(cls, path_or_paths: Paths) -> Self:
        return cls._from_headers(path_or_paths, formats.NPY)

    @classmethod
    def from_llmc(cls, path_or_paths: Paths) -> Self:
        return cls._from_headers(path_or_paths, formats.LLMC)

    @classmethod
    def _from_headers(cls, given: Paths, *kinds: str) -> Self:
        paths, headers = _absolute(given), {}
        for path in paths:
            if not (header := formats.read_header(path)) or header.kind not in kinds:
                raise ValueError(f"{path} is not {' or '.join(kinds)}")
            headers[path] = header
        return cls(paths, formats.shared_type(headers), [headers[path].size for path in paths])

    def __repr__(self) -> str:
        more = f" and {len(self.paths) - 1:,} more" * (len(self.paths) > 1)
        return (
            f"Corpus({str(self.path)!r}{more}{f', {self.token_type!r}' * (self.token_bytes > 1)})"
        )

    @property
    def _name(self) -> str:
        return (
            str(self.path) if len(self.paths) == 1 else f"the corpus of {len(self.paths):,} files"
        )

    def __len__(self) -> int:
        return self.size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self.require_open()
        return _open_again, (self._files, self.token_type, self.headers)

    @property
    def closed(self) -> bool:
        return not self._mapped

    def close(self) -> None:
        # If another thread is in the middle of a batch, the files are unmapped when that is done.
        with suppress(IndexError, BufferError):
            self._mapped.pop().close()

    def require_open(self) -> mmap.mmap:
        """Return the mapping, or raise ValueError if the corpus is closed."""
        try:
            return self._mapped[0]
        except IndexError:
            raise ValueError(f"{self!r} is closed") from None

    def split(self, offset: int, length: int, seq_len: int, stride: int = 1) -> "Split":
        return Split(self, offset, length, seq_len, stride)

    def enwik8(self, name: str, seq_len: int, stride: int = 1) -> "Split":
        if self.token_bytes > 1:
            raise ValueError(f"enwik8 has bytes, not {self.token_type} tokens")
        if self.size != ENWIK8_SIZE:
            raise ValueError(
                f"enwik8 has {ENWIK8_SIZE:,} bytes, and {self._name} has {self.size:,}"
            )
        if (name := "val" if name in ("valid", "validation") else name) not in ENWIK8_SPLITS:
            raise ValueError(f"enwik8's splits are {', '.join(ENWIK8_SPLITS)}, not {name!r}")
        return self.split(*ENWIK8_SPLITS[name], seq_len, stride)


@dataclass(frozen=True)
class Split:
    """A range of tokens. The window at p has the tokens p to p + seq_len, both included.

    In each file, one starts at the range's first token there and every `stride` tokens after it.
    """

    corpus: Corpus
    offset: int
    length: int
    seq_len: int
    stride: int = 1

    def __post_init__(self) -> None:
        self.corpus.require_open()
        set_whole(self, "offset", 0)
        set_whole(self, "length", 1)
        set_whole(self, "seq_len", 1)
        set_whole(self, "stride", 1, 2**60)
        if (end := self.offset + self.length) > self.corpus.size:
            raise ValueError(f"the split ends at {end:,}, but the corpus at {self.corpus.size:,}")
        if self.n_windows < 1:
            needs = f"seq_len {self.seq_len:,} needs {self.seq_len + 1:,} tokens"
            where = " in any one file" * (self.windows.longest < self.length)
            raise ValueError(f"{needs}, and the split has {self.windows.longest:,}{where}")

    @cached_property
    def windows(self) -> Windows:
        return Windows(self.corpus.sizes, self.offset, self.length, self.seq_len, self.stride)

    @property
    def n_windows(self) -> int:
        return self.windows.count

    @cached_property
    def _first_bytes(self) -> NDArray[np.int64]:
        """Where each piece begins in the mapping."""
        corpus, windows = self.corpus, self.windows
        found: NDArray[np.int64] = (
            windows.starts * corpus.token_bytes + corpus._shifts[windows.files]
        )
        return found


def _absolute(given: Paths) -> tuple[Path, ...]:
    if isinstance(given, Set):
        raise TypeError("give the files in a list, since a set's order differs from run to run")
    if not (paths := [given] if isinstance(given, str | os.PathLike) else list(given)):
        raise ValueError("there is no file to open")
    return tuple(Path(path).absolute() for path in paths)


def _headers(given: int | Sequence[int], count: int) -> tuple[int, ...]:
    each = given if isinstance(given, Sequence) else [given] * count
    if len(sizes := tuple(integer("header", size) for size in each)) != count:
        raise ValueError(f"there are {len(sizes):,} headers for {count:,} files")
    if min(sizes) < 0:
        raise ValueError(f"header must be at least 0, not {min(sizes):,}")
    return sizes


def _open_again(files: Sequence[File], token_type: str, headers: Sequence[int]) -> Corpus:
    for file in files:
        if File.at(file.path) != file:
            raise ValueError(f"{file.path} has changed since it was first opened")
    return Corpus([file.path for file in files], token_type, headers)


def _reopen(path: Path, size: int, modified_ns: int) -> Corpus:
    """Open what release 0.1.0 pickled, as into a checkpoint."""
    return _open_again([File(path, size, modified_ns)], "uint8", [0])
