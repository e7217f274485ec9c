"""Runs the site's health check at intervals, and keeps a failure until the server knows of it."""

import logging
import threading
import time
from collections import deque
from pathlib import Path

from shunter.common import wake_fifo
from shunter.node import hooks
from shunter.node.settings import NodeSettings

log = logging.getLogger(__name__)


class HealthTimer:
    """The check runs in a thread, so that a slow one delays no heartbeat."""

    def __init__(self, node_folder: Path, settings: NodeSettings) -> None:
        self.node_folder, self.settings = node_folder, settings
        self._latest: deque[str] = deque(maxlen=1)
        self._unanswered = ""

    def start(self) -> None:
        if self.settings.health_check and self.settings.health_check_every_s:
            threading.Thread(target=self._check_forever, name="health", daemon=True).start()

    def check(self) -> None:
        if fault := hooks.check_health(self.settings, hooks.node_variables(self.node_folder)):
            log.warning("%s", fault)
            self._latest.append(fault)
            wake_fifo.wake(self.node_folder)

    def fault_to_report(self) -> str:
        """Return the latest failure that is new, or was in a report that got no answer."""
        if self._latest:
            self._unanswered = self._latest.pop()
        return self._unanswered

    def report_was_answered(self) -> None:
        self._unanswered = ""

    def _check_forever(self) -> None:
        while True:
            self.check()
            time.sleep(self.settings.health_check_every_s)
