"""The processes under `up` or `serve`. They are restarted if they exit, and die with it."""

import logging
import math
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from shunter import linux
from shunter.node.server import NotJoined

log = logging.getLogger(__name__)

STEADY_AFTER_S = 30


@dataclass
class Child:
    arguments: Sequence[str]
    environment: dict[str, str] | None = None
    descriptors: Sequence[int] = ()
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    start_at: float = field(default=0, init=False)
    crashes: int = field(default=0, init=False)

    def keep_running(self) -> None:
        now = time.monotonic()
        if self.process and (status := self.process.poll()) is not None:
            if status == NotJoined.exit_status:
                log.warning("This machine was removed as a node. It joins again at the next start.")
                self.process, self.start_at = None, math.inf
                return
            self.crashes = 0 if now - self.start_at > STEADY_AFTER_S else self.crashes + 1
            pause_s = min(2**self.crashes - 1, STEADY_AFTER_S)
            name = " ".join(self.arguments[:2])
            log.error("`%s` exited with %d; starting it again in %d s.", name, status, pause_s)
            self.process, self.start_at = None, now + pause_s
        if self.process is None and now >= self.start_at:
            self.start_at = now
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "shunter", *self.arguments],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                pass_fds=self.descriptors,
                # Ctrl-C should reach `up` alone, which then stops each child once.
                start_new_session=True,
                preexec_fn=partial(linux.die_with, os.getpid()),
            )


def stop(children: Sequence[Child], patience_s: float = 5) -> None:
    processes = [child.process for child in children if child.process]
    for process in processes:
        process.terminate()
    give_up = time.monotonic() + patience_s
    for process in processes:
        try:
            process.wait(max(give_up - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
