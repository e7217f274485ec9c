"""How much of its jobs' records a node keeps, and for how long."""

import logging
import shutil
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shunter.node.settings import whole_number

log = logging.getLogger(__name__)

DAY_S = 86_400
PRUNE_EVERY_S = 3600


@dataclass(frozen=True)
class Retention:
    """How long ended records are kept, and how much output in each. 0 means no limit."""

    days: int = 30
    output_mb: int = 1024

    @classmethod
    def from_environment(cls) -> Self:
        days = whole_number("SHUNTER_NODE_KEEP_DAYS", cls.days)
        return cls(days, whole_number("SHUNTER_NODE_OUTPUT_MB", cls.output_mb))

    def prune(self, node_folder: Path) -> None:
        """Delete old records. A record's folder last changed when it was archived."""
        for record in node_folder.glob("done/*") if self.days else ():
            try:
                if time.time() - record.stat().st_mtime > self.days * DAY_S:
                    shutil.rmtree(record)
            except OSError as error:
                log.warning("Cannot delete the old record %s: %s", record, error)

    def start_pruning(self, node_folder: Path) -> None:
        """Prune hourly in a thread, since a million records would outlast the heartbeat."""

        def forever() -> None:
            while True:
                self.prune(node_folder)
                time.sleep(PRUNE_EVERY_S)

        threading.Thread(target=forever, name="retention", daemon=True).start()
