"""Free space on the node's disk, and a reserve for when it runs out."""

import errno
import math
import os
import shutil
import time
from pathlib import Path

from shunter.node import job_folder

NO_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT)
MIN_FREE_BYTES = 1 << 20
RESERVE_BYTES = 32 << 20
# Whatever filled the disk should meet its error first, or it would take the reserve too.
RELEASE_AFTER_S = 1.0


def free_bytes(folder: Path) -> float:
    usage = shutil.disk_usage(folder)
    return usage.free if usage.total else math.inf  # Some filesystems do not say.


class DiskReserve:
    """A placeholder file that is deleted when the disk is full.

    Running jobs then have space for their output and endings, and a database on the same disk has
    space to store them. The node takes no job until it has the reserve again.
    """

    def __init__(self, node_folder: Path) -> None:
        self.file = node_folder / "reserve"
        self.is_held = self.file.exists()
        self.full_since = math.inf

    def update(self) -> str:
        """Take or release the reserve. Returns why the node cannot take jobs, or "" if it can."""
        free, now = free_bytes(self.file.parent), time.monotonic()
        self.full_since = min(self.full_since, now) if free < MIN_FREE_BYTES else math.inf
        if self.is_held and now - self.full_since >= RELEASE_AFTER_S:
            self._release()
        elif not self.is_held and free >= 2 * RESERVE_BYTES:
            self._take()
        if not self.is_held or free < MIN_FREE_BYTES:
            return "the disk of its data folder is full"
        is_full = free_bytes(job_folder.PARENT) < MIN_FREE_BYTES
        return f"its {job_folder.PARENT} is full" if is_full else ""

    def _take(self) -> None:
        self.is_held = True
        try:
            with self.file.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)
        except OSError as error:
            # A filesystem that cannot preallocate is still good for jobs.
            if error.errno in NO_SPACE_ERRORS:
                self._release()

    def _release(self) -> None:
        self.file.unlink(missing_ok=True)
        self.is_held = False
