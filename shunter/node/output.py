"""What a job prints, on the node's disk.

It goes to the file `output` until that passes its limit or the free disk space. It then goes on in
segments, `output.OFFSET`, and only as much of its start and end is kept as the server would keep.
"""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from shunter.node.disk import MIN_FREE_BYTES, free_bytes

NAME = "output"


def size(folder: Path) -> int:
    """Count the bytes that the job has printed, including those that were discarded."""
    for start, file in reversed(_segments(folder)):
        with suppress(FileNotFoundError):  # The supervisor has deleted it since the listing.
            return start + file.stat().st_size
    return 0


def read(folder: Path, offset: int, max_bytes: int) -> tuple[int, bytes]:
    """Read the first stored bytes at or after the offset. Returns their offset, and them."""
    for start, file in _segments(folder):
        with suppress(FileNotFoundError), file.open("rb") as segment:
            segment.seek(max(offset - start, 0))
            if data := segment.read(max_bytes):
                return max(offset, start), data
    return offset, b""


def _segments(folder: Path) -> list[tuple[int, Path]]:
    return sorted((int(file.suffix[1:] or 0), file) for file in folder.glob(f"{NAME}*"))


class OutputWriter:
    """Writes a job's output. While the disk is full it buffers in memory, and the job runs on."""

    def __init__(self, folder: Path, *, min_bytes: int, max_bytes: int) -> None:
        """`min_bytes` are always kept, and the whole output up to `max_bytes`."""
        self.folder, self.min_bytes, self.max_bytes = folder, min_bytes, max_bytes or math.inf
        self.file = (folder / NAME).open("ab", buffering=0)
        self.start = self.size = 0
        self.unwritten = bytearray()
        self.loss_notice = ""
        """Says what was discarded, for the ending's detail. Empty if nothing was."""

    def finish(self) -> None:
        """Flush the buffer. Waits for a full disk, as the ending must, but not a faulty one."""
        with suppress(OSError):
            while self.unwritten and free_bytes(self.folder) < MIN_FREE_BYTES + len(self.unwritten):
                time.sleep(0.5)
                self.write(b"")
        self.write(b"", is_last=True)

    def write(self, data: bytes, *, is_last: bool = False) -> None:
        self.unwritten += data
        try:
            while self.unwritten:
                if self._segment_is_full():
                    self._next_segment()
                written = self.file.write(self.unwritten)
                self.size += written
                del self.unwritten[:written]
        except OSError as error:
            if is_last or len(self.unwritten) > self.min_bytes:
                self.loss_notice = f"some output was lost: {error.strerror}"
                del self.unwritten[: -self.min_bytes // 2]

    def _segment_is_full(self) -> bool:
        if self.start:
            return self.size - self.start >= self.min_bytes // 2
        # Holding no more than is left free, any number of jobs cannot fill the disk.
        return self.size > self.min_bytes and self.size > min(
            self.max_bytes, free_bytes(self.folder)
        )

    def _next_segment(self) -> None:
        for start, file in _segments(self.folder)[:-1]:
            if start:
                file.unlink()
            else:
                os.truncate(file, self.min_bytes // 2)
                self.loss_notice = (
                    self.loss_notice or "its node kept only the start and end of its output"
                )
        following = (self.folder / f"{NAME}.{self.size}").open("ab", buffering=0)
        self.file.close()
        self.file, self.start = following, self.size
