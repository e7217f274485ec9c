"""What a job prints, on the node's disk.

It is the file `output` for as long as that is harmless. A flood goes on in pieces, `output.OFFSET`,
and then only as much of its start and its end is kept as the server would keep.
"""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from shunter.node.disk import FULL_BELOW, free_bytes

NAME = "output"


def size(folder: Path) -> int:
    """All that was printed, kept or not."""
    for start, file in reversed(_pieces(folder)):
        with suppress(FileNotFoundError):  # A flood has dropped it since the listing.
            return start + file.stat().st_size
    return 0


def read(folder: Path, offset: int, most: int) -> tuple[int, bytes]:
    """The first bytes that are kept at or after the offset, and where they begin."""
    for start, file in _pieces(folder):
        with suppress(FileNotFoundError), file.open("rb") as piece:
            piece.seek(max(offset - start, 0))
            if data := piece.read(most):
                return max(offset, start), data
    return offset, b""


def _pieces(folder: Path) -> list[tuple[int, Path]]:
    return sorted((int(file.suffix[1:] or 0), file) for file in folder.glob(f"{NAME}*"))


class Writer:
    """The supervisor's end. What a full disk will not take waits in memory, and the job runs on."""

    def __init__(self, folder: Path, *, least: int, most: int) -> None:
        """`least` bytes are always kept, and the whole up to `most`."""
        self.folder, self.least, self.most = folder, least, most or math.inf
        self.file = (folder / NAME).open("ab", buffering=0)
        self.start = self.size = 0
        self.unwritten = bytearray()
        self.remark = ""
        """What has become of the output, unless it is whole."""

    def finish(self) -> None:
        """Wait for a full disk, as the ending must anyway, but not for a faulty one."""
        with suppress(OSError):
            while self.unwritten and free_bytes(self.folder) < FULL_BELOW + len(self.unwritten):
                time.sleep(0.5)
                self.write(b"")
        self.write(b"", is_last=True)

    def write(self, data: bytes, *, is_last: bool = False) -> None:
        self.unwritten += data
        try:
            while self.unwritten:
                if self._piece_is_full():
                    self._next_piece()
                written = self.file.write(self.unwritten)
                self.size += written
                del self.unwritten[:written]
        except OSError as error:
            if is_last or len(self.unwritten) > self.least:
                self.remark = f"some output was lost: {error.strerror}"
                del self.unwritten[: -self.least // 2]

    def _piece_is_full(self) -> bool:
        if self.start:
            return self.size - self.start >= self.least // 2
        # Holding no more than is left free, any number of floods cannot fill the disk.
        return self.size > self.least and self.size > min(self.most, free_bytes(self.folder))

    def _next_piece(self) -> None:
        for start, file in _pieces(self.folder)[:-1]:
            if start:
                file.unlink()
            else:
                os.truncate(file, self.least // 2)
                self.remark = self.remark or "its node kept only the start and end of its output"
        following = (self.folder / f"{NAME}.{self.size}").open("ab", buffering=0)
        self.file.close()
        self.file, self.start = following, self.size
