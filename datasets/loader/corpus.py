"""A mapped file, and its splits."""

import mmap
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .arguments import set_whole

VOCAB_SIZE = 256
ENWIK8_SIZE = 100_000_000
ENWIK8_SPLITS = {
    "train": (0, 90_000_000),
    "val": (90_000_000, 5_000_000),
    "test": (95_000_000, 5_000_000),
}
"""The offset and length of each of enwik8's standard splits."""


class Corpus:
    """A file, mapped read-only. It must not shrink while it is open: Linux kills such a reader."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO would hang it.
        try:
            found = os.fstat(descriptor)
            if not stat.S_ISREG(found.st_mode):
                raise ValueError(f"{self.path} is not a regular file")
            if not found.st_size:
                raise ValueError(f"{self.path} is empty")
            self.size, self._modified_ns = found.st_size, found.st_mtime_ns
            # No MADV_RANDOM: without read-ahead, a cold start takes five times as long.
            mapped = mmap.mmap(descriptor, self.size, access=mmap.ACCESS_READ)
        finally:
            os.close(descriptor)
        self._mapped = [mapped]  # Empty once it is closed. The C kernel shares the list.

    def __repr__(self) -> str:
        return f"Corpus({str(self.path)!r})"

    def __len__(self) -> int:
        return self.size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self.require_open()
        return _reopen, (self.path, self.size, self._modified_ns)

    @property
    def closed(self) -> bool:
        return not self._mapped

    def close(self) -> None:
        # If another thread is in the middle of a batch, the file is unmapped when that is done.
        with suppress(IndexError, BufferError):
            self._mapped.pop().close()

    def require_open(self) -> mmap.mmap:
        """Return the mapping, or raise ValueError if the corpus is closed."""
        try:
            return self._mapped[0]
        except IndexError:
            raise ValueError(f"{self!r} is closed") from None

    def split(self, offset: int, length: int, seq_len: int) -> "Split":
        return Split(self, offset, length, seq_len)

    def enwik8(self, name: str, seq_len: int) -> "Split":
        if self.size != ENWIK8_SIZE:
            raise ValueError(f"enwik8 has {ENWIK8_SIZE:,} bytes, and {self.path} has {self.size:,}")
        if (name := "val" if name in ("valid", "validation") else name) not in ENWIK8_SPLITS:
            raise ValueError(f"enwik8's splits are {', '.join(ENWIK8_SPLITS)}, not {name!r}")
        return self.split(*ENWIK8_SPLITS[name], seq_len)


@dataclass(frozen=True)
class Split:
    """A range of bytes. The window at p has the bytes p to p + seq_len, both included."""

    corpus: Corpus
    offset: int
    length: int
    seq_len: int

    def __post_init__(self) -> None:
        self.corpus.require_open()
        set_whole(self, "offset", 0)
        set_whole(self, "length", 1)
        set_whole(self, "seq_len", 1)
        if (end := self.offset + self.length) > self.corpus.size:
            raise ValueError(f"the split ends at {end:,}, but the file at {self.corpus.size:,}")
        if self.n_windows < 1:
            needs = f"seq_len {self.seq_len:,} needs {self.seq_len + 1:,} bytes"
            raise ValueError(f"{needs}, and the split has {self.length:,}")

    @property
    def n_windows(self) -> int:
        return self.length - self.seq_len


def _reopen(path: Path, size: int, modified_ns: int) -> Corpus:
    corpus = Corpus(path)
    if (corpus.size, corpus._modified_ns) != (size, modified_ns):
        corpus.close()
        raise ValueError(f"{path} has changed since it was first opened")
    return corpus
