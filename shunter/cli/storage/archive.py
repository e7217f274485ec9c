"""A backup's file: a gzipped tar that starts with a label. It is written and read as a stream."""

import gzip
import io
import json
import re
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, TypedDict

from shunter import __version__
from shunter.cli.storage.embedded import ROWS, SAMPLES
from shunter.errors import ShunterError

FORMAT = 1
LABEL = "shunter-backup.json"
END = "end"
SMALL_FILES = ("secret-key", "token", "node-name")
UPLOADS = "datasets"
BLOCK = 1 << 20


class Label(TypedDict):
    format: int
    release: str
    made_at: str


class ArchiveWriter:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self.tar = tar

    def add(self, name: str, file: Path) -> bool:
        """Add a file under that name. Return False if it does not exist."""
        try:
            content = file.open("rb")
        except FileNotFoundError:
            return False
        with content:
            self.tar.addfile(self.tar.gettarinfo(arcname=name, fileobj=content), content)
        return True


@contextmanager
def writing(output: BinaryIO) -> Iterator[ArchiveWriter]:
    now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    text = json.dumps(Label(format=FORMAT, release=__version__, made_at=now)).encode()
    with (
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=output) as packed,
        tarfile.open(None, "w|", packed, dereference=True) as tar,
    ):
        label = tarfile.TarInfo(LABEL)
        label.size = len(text)
        tar.addfile(label, io.BytesIO(text))
        yield ArchiveWriter(tar)
        # Marks a complete backup: gzip and tar close a failed one just as cleanly.
        tar.addfile(tarfile.TarInfo(END))


def unpack(source: BinaryIO, name: str, folder: Path) -> Label:
    """Extract a backup into the folder. Refuse links, and any file that no backup holds."""
    label = None
    (folder / UPLOADS).mkdir()
    try:
        with gzip.GzipFile(fileobj=source) as packed, tarfile.open(None, "r|", packed) as tar:
            for member in tar:
                content = tar.extractfile(member) if member.isfile() else None
                if label is None:
                    label = _label(content.read(BLOCK) if content and member.name == LABEL else b"")
                    if label["format"] > FORMAT:
                        raise ShunterError(f"{name} is from a later release of Shunter.")
                elif content and _is_expected(member.name):
                    with (folder / member.name).open("wb") as file:
                        shutil.copyfileobj(content, file, BLOCK)
                else:
                    raise ShunterError(f"{name} holds {member.name!r}, which no backup does.")
            while packed.read(BLOCK):  # gzip's checksum comes after tar's end.
                pass
    except (EOFError, ValueError, gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
        if label:
            raise ShunterError(f"{name} is damaged or cut short: {error}.") from error
    if label is None:
        raise ShunterError(f"{name} is not a backup made by `shunter backup`.")
    if not ((folder / END).exists() and (folder / ROWS).exists()):
        raise ShunterError(f"{name} is cut short: the backup that wrote it did not finish.")
    return label


def _label(text: bytes) -> Label:
    match json.loads(text):
        case {"format": int(number), "release": str(release), "made_at": str(made_at)}:
            return Label(format=number, release=release, made_at=made_at)
    raise ValueError("not a label")


def _is_expected(name: str) -> bool:
    is_upload = re.fullmatch(rf"{UPLOADS}/\w+", name, re.ASCII)
    return name in (END, ROWS, SAMPLES, *SMALL_FILES) or bool(is_upload)
