"""A named pipe through which supervisors and broker messages wake the node's worker."""

import os
import select
from contextlib import suppress
from pathlib import Path

FILE_NAME = "bell"  # Supervisors that an earlier release started write to this name.


def wake_worker(node_folder: Path) -> None:
    # With no worker there, or one already woken, there is nothing to do.
    with suppress(OSError):
        descriptor = os.open(node_folder / FILE_NAME, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, b".")
        finally:
            os.close(descriptor)


class WakeFifo:
    def __init__(self, node_folder: Path) -> None:
        with suppress(FileExistsError):
            os.mkfifo(node_folder / FILE_NAME, 0o600)
        # Opened for writing too, or it would read as closed whenever it has no writer.
        self._descriptor = os.open(node_folder / FILE_NAME, os.O_RDWR | os.O_NONBLOCK)

    def wait(self, timeout_s: float) -> bool:
        """Wait for a wake-up, and return whether one came. Any number count as one."""
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        return bool(poll.poll(max(timeout_s, 0) * 1000) and os.read(self._descriptor, 65_536))
