"""A named pipe by which supervisors and wake-ups rouse the node's worker."""

import os
import select
from contextlib import suppress
from pathlib import Path


def wake_worker(node_folder: Path) -> None:
    # With no worker there, or one already roused, there is nothing to do.
    with suppress(OSError):
        descriptor = os.open(node_folder / "bell", os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, b".")
        finally:
            os.close(descriptor)


class WakeFifo:
    def __init__(self, node_folder: Path) -> None:
        with suppress(FileExistsError):
            os.mkfifo(node_folder / "bell", 0o600)
        # Opened for writing too, or it would read as closed whenever no one is ringing.
        self._descriptor = os.open(node_folder / "bell", os.O_RDWR | os.O_NONBLOCK)

    def wait(self, timeout_s: float) -> bool:
        """Whether it rang. Any number of rings count as one."""
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        return bool(poll.poll(max(timeout_s, 0) * 1000) and os.read(self._descriptor, 65_536))
