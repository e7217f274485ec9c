"""Sends the node's samples to the server's `/write`.

It has a thread of its own, so that a slow sample store delays no heartbeat and no launch.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path

from shunter.errors import ShunterError
from shunter.node import spool

log = logging.getLogger(__name__)

EVERY_S = 1.0
MAX_RETRY_DELAY_S = 5.0
BODY_BYTES = 600_000  # Under the 1 MB that nginx allows by default.


class Shipper:
    def __init__(self, node_folder: Path, send: Callable[[bytes], None]) -> None:
        self.node_folder = node_folder
        self.send = send
        self.sent: dict[Path, int] = {}
        """Bytes sent from each file. A restart may resend, since a repeated sample counts once."""
        self.failures = 0
        self.flushed_at = -math.inf
        self.wanted = threading.Event()
        self.caught_up = threading.Event()
        self.thread = threading.Thread(target=self._ship_forever, name="samples", daemon=True)

    def start(self) -> None:
        self.thread.start()

    def flush(self) -> None:
        """Give a job's last samples a moment to arrive before its ending does.

        Skipped when jobs end in quick succession, or in an outage: the next job matters more.
        """
        is_infrequent = time.monotonic() - self.flushed_at >= EVERY_S
        if is_infrequent and not self.failures and self.thread.is_alive():
            self.caught_up.clear()
            self.wanted.set()
            self.caught_up.wait(EVERY_S)
        self.flushed_at = time.monotonic()

    def ship(self) -> bool:
        """Send one body. Returns whether there is more."""
        body, ends, finished, is_full = bytearray(), {}, [], False
        for file in spool.waiting(self.node_folder):
            is_complete = spool.is_complete(file)  # Before reading, or its end could be missed.
            with file.open("rb") as lines:
                start = lines.seek(self.sent.get(file, 0))
                data = lines.read(space := BODY_BYTES - len(body))
            whole_lines = data[: data.rfind(b"\n") + 1]
            body += whole_lines
            ends[file] = start + len(whole_lines)
            if is_full := len(data) == space:
                break
            finished += [file] if is_complete else []
        if body:
            self.send(bytes(body))
        self.sent |= ends
        for file in finished:
            file.unlink()
            del self.sent[file]
        return is_full and bool(body)

    def _ship_forever(self) -> None:
        while True:
            self.wanted.wait(min(EVERY_S * (self.failures + 1), MAX_RETRY_DELAY_S))
            self.wanted.clear()
            try:
                while self.ship():
                    pass
                self.failures = 0
            except (ShunterError, OSError, ValueError) as error:
                if self.failures % 60 == 0:
                    log.warning("Samples wait on this node's disk. %s", error)
                self.failures += 1
            if not self.wanted.is_set():
                self.caught_up.set()
