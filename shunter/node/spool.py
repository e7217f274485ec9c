"""Samples on the node's disk, in line protocol, until the server has taken them.

A supervisor appends to `samples/ATTEMPT.N`, and goes on to the next N when that is full. The worker
deletes each file that it has sent and that can no longer grow.
"""

import os
from pathlib import Path

from shunter.node.record import Record

FILE_BYTES = 128 * 1024


def folder_of(node_folder: Path) -> Path:
    return node_folder / "samples"


def waiting(node_folder: Path) -> list[Path]:
    return sorted(folder_of(node_folder).glob("*.*"))


def is_complete(file: Path) -> bool:
    record = Record(file.parents[1] / "active" / file.stem)
    following = _path(file.parent, file.stem, int(file.suffix[1:]) + 1)
    return following.exists() or record.ending() is not None or not record.folder.exists()


class Spool:
    """Appends one attempt's samples, up to a limit on the unsent backlog."""

    def __init__(self, record: Record, max_bytes: int) -> None:
        self.folder, self.attempt = folder_of(record.node_folder), record.id
        self.max_files = max(max_bytes // FILE_BYTES, 2)
        self.number = self.size = 0

    def append(self, text: str, *, is_last: bool = False) -> bool:
        """Write all of the text or, if the backlog or disk is full, none. Returns which."""
        if self.size >= FILE_BYTES:
            oldest_allowed = self.number + 1 - self.max_files
            if _path(self.folder, self.attempt, oldest_allowed).exists() and not is_last:
                return False
            self.number, self.size = self.number + 1, 0
        data = text.encode()
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with _path(self.folder, self.attempt, self.number).open("ab", buffering=0) as file:
                if file.write(data) < len(data):
                    os.truncate(file.fileno(), self.size)
                    return False
        except OSError:
            return False
        self.size += len(data)
        return True


def _path(folder: Path, attempt: str, number: int) -> Path:
    return folder / f"{attempt}.{number:08}"
