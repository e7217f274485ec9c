"""The child processes of `up` and `serve`. They restart if they exit, and die with their parent."""

import logging
import math
import os
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.context import ForkProcess

from shunter.common import linux
from shunter.node.server import NotJoined

log = logging.getLogger(__name__)

STABLE_AFTER_S = 30


@dataclass
class Child:
    """A supervised process. It is forked, which saves two seconds of imports and much memory."""

    name: str
    work: Callable[[], object]
    process: ForkProcess | None = field(default=None, init=False)
    start_at: float = field(default=0, init=False)
    crashes: int = field(default=0, init=False)

    def keep_running(self) -> None:
        """Start the process if it is not running, backing off after repeated crashes."""
        now = time.monotonic()
        if self.process and (status := self.process.exitcode) is not None:
            if status == NotJoined.exit_status and self.name == "node":
                log.warning("This machine was removed as a node. It joins again at the next start.")
                self.process, self.start_at = None, math.inf
                return
            self.crashes = 0 if now - self.start_at > STABLE_AFTER_S else self.crashes + 1
            delay_s = min(2**self.crashes - 1, STABLE_AFTER_S)
            log.error("`%s` exited with %d; starting it again in %d s.", self.name, status, delay_s)
            self.process, self.start_at = None, now + delay_s
        if self.process is None and now >= self.start_at:
            self.start_at = now
            self.process = ForkProcess(target=self._begin, args=[os.getpid()], name=self.name)
            self.process.start()

    def _begin(self, parent: int) -> None:
        linux.die_with(parent)
        linux.rename(self.name)
        os.setsid()  # Ctrl-C should reach the parent alone, which then stops each child once.
        exit_on_signal()
        self.work()


def exit_on_signal() -> None:
    """Exit at once on SIGINT or SIGTERM. A role has nothing to clean up until it sets handlers."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))


def stop(children: Sequence[Child], timeout_s: float = 5) -> None:
    """Send SIGTERM, and SIGKILL to those that are still alive after the timeout."""
    processes = [child.process for child in children if child.process]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + timeout_s
    while any(process.is_alive() for process in processes):
        time.sleep(0.02)
        for process in processes if time.monotonic() > deadline else ():
            process.kill()
