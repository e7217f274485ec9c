"""Line-protocol files as people have them: gzipped, from `influx_inspect export`, or re-saved."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import BinaryIO

LONGEST_LINE = 64 * 1024
STATEMENTS = ("CREATE DATABASE ", "CREATE RETENTION POLICY ")


class Unreadable(Exception):
    pass


def numbered_lines(file: BinaryIO) -> Iterator[tuple[int, str]]:
    """Reads a little at a time, so `file.tell()` says how far it has come."""
    number = 0
    try:
        plain = gzip.GzipFile(fileobj=file) if _start(file).startswith(b"\x1f\x8b") else file
        text = io.TextIOWrapper(plain, _encoding(_start(plain)), errors="surrogateescape")
        while line := text.readline(LONGEST_LINE):
            number += 1
            if len(line) == LONGEST_LINE:
                raise Unreadable(f"Line {number} is over 64 KB long, so this is not line protocol.")
            if not line.startswith(STATEMENTS):
                yield number, line
        text.detach()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(f"The gzip file is damaged or cut short after line {number:,}.") from error
    except UnicodeError as error:
        raise Unreadable(f"The file's UTF-16 is damaged after line {number:,}.") from error


def decode(content: bytes) -> str:
    """The same for a request's body, which is already in memory and unpacked."""
    try:
        text = content.decode(_encoding(content[:4]), "surrogateescape")
    except UnicodeError as error:
        raise Unreadable("The file's UTF-16 is damaged.") from error
    return text if "\n" in text else text.replace("\r", "\n")


def _start(file: BinaryIO | gzip.GzipFile) -> bytes:
    start = file.read(4)
    file.seek(0)
    return start


def _encoding(start: bytes) -> str:
    if start.startswith(b"\x1f\x8b"):
        raise Unreadable("It is still gzipped. Unpack it, or say so with Content-Encoding: gzip.")
    if start.startswith((b"PK\x03\x04", b"\xfd7zX", b"BZh", b"\x28\xb5\x2f\xfd")):
        raise Unreadable("The file is packed, and not by gzip. Unpack it first.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in start[:2]:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return "utf-8-sig"
