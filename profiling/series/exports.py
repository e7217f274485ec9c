"""Line-protocol files as people have them: gzipped, from `influx_inspect export`, or re-saved."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO

import webencodings

MAX_LINE_LENGTH = 64 * 1024
CHUNK_BYTES = 8192
STATEMENTS = ("CREATE DATABASE ", "CREATE RETENTION POLICY ")
DATABASE_MARK = "# CONTEXT-DATABASE:"
GZIP = b"\x1f\x8b"
OTHER_ARCHIVES = (b"PK\x03\x04", b"\xfd7zX", b"BZh", b"\x28\xb5\x2f\xfd")


class Unreadable(Exception):
    pass


def numbered_lines(file: BinaryIO) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. It streams, so `file.tell()` shows the progress."""
    number = 0
    try:
        plain = gzip.GzipFile(fileobj=file) if _peek(file).startswith(GZIP) else file
        _require_text(_peek(plain))
        for line in _split_lines(_decode(iter(partial(plain.read, CHUNK_BYTES), b""))):
            number += 1
            if len(line) >= MAX_LINE_LENGTH:
                raise Unreadable(f"Line {number} is over 64 KB long, so this is not line protocol.")
            if not line.startswith(STATEMENTS):
                yield number, line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(f"The gzip file is damaged or cut short after line {number:,}.") from error
    except UnicodeError as error:
        raise Unreadable(f"The file's UTF-16 is damaged after line {number:,}.") from error


def database_named(line: str) -> str:
    """Return the database whose lines follow, if this is the comment of an export that says so."""
    return line.removeprefix(DATABASE_MARK).strip() if line.startswith(DATABASE_MARK) else ""


def decode(content: bytes) -> str:
    """Decode a request's body, which is already in memory and unpacked."""
    _require_text(content[:4])
    try:
        text = "".join(_decode([content]))
    except UnicodeError as error:
        raise Unreadable("The file's UTF-16 is damaged.") from error
    return text if "\n" in text else text.replace("\r", "\n")


def _decode(chunks: Iterable[bytes]) -> Iterable[str]:
    """Decode the chunks. A bad byte becomes a surrogate, so the parser drops only its line."""
    texts: Iterable[str]
    texts, _ = webencodings.iter_decode(chunks, "utf-8", errors="surrogateescape")
    return texts


def _split_lines(texts: Iterable[str]) -> Iterator[str]:
    """Yield the lines, with Unix line ends. Stop after one that is too long to wait for."""
    newlines, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    for text in texts:
        *lines, rest = (rest + newlines.decode(text)).split("\n")
        for line in lines:
            yield line + "\n"
        if len(rest) >= MAX_LINE_LENGTH:
            break
    if rest := rest + newlines.decode("", final=True):
        yield rest


def _peek(file: BinaryIO | gzip.GzipFile) -> bytes:
    start = file.read(4)
    file.seek(0)
    return start


def _require_text(start: bytes) -> None:
    if start.startswith(GZIP):
        raise Unreadable("It is still gzipped. Unpack it, or say so with Content-Encoding: gzip.")
    if start.startswith(OTHER_ARCHIVES):
        raise Unreadable("The file is packed, and not by gzip. Unpack it first.")
    text, _ = webencodings.decode(start, "utf-8")
    if "\0" in text:
        raise Unreadable(
            "It has NUL bytes, so it is not text, or is UTF-16 with no byte-order mark. "
            "Save it as UTF-8."
        )
