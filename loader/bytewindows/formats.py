"""Token types, and the headers of `.npy` files and llm.c's shards."""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike

TOKEN_TYPES: dict[str, np.dtype[Any]] = {
    "uint8": np.dtype("u1"),
    "uint16": np.dtype("<u2"),
    "uint32": np.dtype("<u4"),
}
NPY, LLMC = "a .npy file", "an llm.c shard"
LLMC_HEADER_BYTES = 1024
LLMC_TYPES = {20240520: (1, "uint16"), 20240801: (7, "uint32")}
"""The version and the token type that go with each magic number."""


class Header(NamedTuple):
    kind: str
    token_type: str
    size: int
    """In bytes."""


def token_type_name(given: DTypeLike) -> str:
    try:
        dtype = np.dtype(given)
    except TypeError:
        dtype = None
    if name := next((name for name, each in TOKEN_TYPES.items() if each == dtype), None):
        return name
    raise ValueError(f"token_type must be one of {', '.join(TOKEN_TYPES)}, not {given!r}")


def count_tokens(path: Path, size: int, token_type: str, header: int) -> int:
    """Return how many tokens a file of this size has, or raise ValueError if no whole number."""
    if size < header:
        raise ValueError(f"{path} has {size:,} bytes, fewer than its header of {header:,}")
    tokens, left_over = divmod(size - header, TOKEN_TYPES[token_type].itemsize)
    if left_over:
        after = " after its header" if header else ""
        has = f"{path} has {size - header:,} bytes{after}"
        raise ValueError(f"{has}, which is no whole number of {token_type} tokens")
    return tokens


@contextmanager
def open_regular(path: Path) -> Iterator[tuple[BinaryIO, os.stat_result]]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO would hang it.
    try:
        if not stat.S_ISREG((found := os.fstat(descriptor)).st_mode):
            raise ValueError(f"{path} is not a regular file")
        with open(descriptor, "rb", closefd=False) as file:
            yield file, found
    finally:
        os.close(descriptor)


def kind_of(start: bytes) -> str | None:
    """Tell by its first bytes which header a file has, if any."""
    if start.startswith(npy.MAGIC_PREFIX):
        return NPY
    return LLMC if int.from_bytes(start[:4], "little") in LLMC_TYPES else None


def read_header(path: Path) -> Header | None:
    """Return the file's header if it has one. Raises ValueError if the file belies it."""
    with open_regular(path) as (file, found):
        if (kind := kind_of(file.read(8))) is None:
            return None
        file.seek(0)
        try:
            token_type, size, tokens = _npy(file) if kind == NPY else _llmc(file)
        except (ValueError, TypeError, SyntaxError, TokenError, struct.error) as error:
            raise ValueError(f"{path} is {kind} that cannot be used: {error}") from None
    if (real := count_tokens(path, found.st_size, token_type, size)) != tokens:
        raise ValueError(f"{path} has {real:,} tokens, and its header says {tokens:,}")
    return Header(kind, token_type, size)


def shared_type(headers: dict[Path, Header]) -> str:
    """Return the token type of all the files, or raise ValueError if they differ."""
    (first, ours), *others = headers.items()
    for path, theirs in others:
        if theirs.token_type != ours.token_type:
            raise ValueError(
                f"{first} has {ours.token_type} tokens, and {path} {theirs.token_type}"
            )
    return ours.token_type


def _npy(file: BinaryIO) -> tuple[str, int, int]:
    read = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read(file)
    if len(shape) != 1:
        raise ValueError(f"windows would run across the rows of its shape {shape}; save it flat")
    if dtype not in TOKEN_TYPES.values():
        raise ValueError(f"it holds {dtype}; save it as one of {', '.join(TOKEN_TYPES)}")
    return token_type_name(dtype), file.tell(), shape[0]


def _llmc(file: BinaryIO) -> tuple[str, int, int]:
    magic, version, tokens = struct.unpack("<3I", file.read(12))
    known_version, token_type = LLMC_TYPES[magic]
    if version != known_version:
        raise ValueError(f"its version is {version}, and only {known_version} is known")
    return token_type, LLMC_HEADER_BYTES, tokens
