"""A named pipe in a folder, through which other processes wake the one that serves that folder."""

import os
import select
from contextlib import suppress
from pathlib import Path

FILE_NAME = "bell"  # Supervisors that an earlier release started write to this name.


def wake(folder: Path) -> None:
    # With nobody waiting there, or one already woken, there is nothing to do.
    with suppress(OSError):
        descriptor = os.open(folder / FILE_NAME, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, b".")
        finally:
            os.close(descriptor)


class WakeFifo:
    """Keeps the wake-ups that come while it is open."""

    def __init__(self, folder: Path) -> None:
        with suppress(FileExistsError):
            os.mkfifo(folder / FILE_NAME, 0o600)
        # Opened for writing too, or it would read as closed whenever it has no writer.
        self._descriptor = os.open(folder / FILE_NAME, os.O_RDWR | os.O_NONBLOCK)

    def wait(self, timeout_s: float, *others: "WakeFifo") -> bool:
        """Wait for a wake-up, here or in the others. Return whether any came."""
        poll = select.poll()
        for each in (self, *others):
            poll.register(each._descriptor, select.POLLIN)  # noqa: SLF001
        for descriptor, _ in (ready := poll.poll(max(timeout_s, 0) * 1000)):
            with suppress(BlockingIOError):  # Another process has read it.
                os.read(descriptor, 65_536)
        return bool(ready)

    def close(self) -> None:
        os.close(self._descriptor)
