"""Ends the attempts whose supervisor has died, and cleans up after them in its place."""

import signal
import threading
from contextlib import suppress

from shunter.common import wake_fifo
from shunter.node import hooks, processes
from shunter.node.cgroups import Cgroup
from shunter.node.job_folder import remove_leftovers
from shunter.node.record import Record
from shunter.node.script import ATTEMPT_VARIABLE
from shunter.node.settings import NodeSettings


class Orphans:
    def __init__(self, settings: NodeSettings) -> None:
        self.settings = settings
        self.in_progress: set[str] = set()

    def includes(self, record: Record) -> bool:
        """Return whether its supervisor has died, and no clean-up is under way."""
        if record.id in self.in_progress or (supervisor := record.supervisor()) is None:
            return False
        # In this order, or a supervisor that ends between the two checks would seem to have died.
        return not supervisor.is_alive() and record.ending() is None

    def clean_up(self, record: Record) -> None:
        """Kill what the supervisor left running, and record the attempt as lost."""
        if self.settings.cleanup or self.settings.cgroup:  # These could outlast a heartbeat.
            self.in_progress.add(record.id)
            threading.Thread(target=self._clean_up_and_wake, args=[record], daemon=True).start()
        else:
            self._clean_up(record)

    def _clean_up_and_wake(self, record: Record) -> None:
        try:
            if self._clean_up(record):
                wake_fifo.wake(record.node_folder)
        finally:
            self.in_progress.discard(record.id)

    def _clean_up(self, record: Record) -> bool:
        """Returns False if it must be tried again."""
        with suppress(OSError):  # A full disk must not silence the node.
            why, spec, fault = _kill_leftovers(record), record.spec(), ""
            if self.settings.cgroup:
                Cgroup.of_attempt(self.settings.cgroup, spec["job"], record.id).remove()
            remove_leftovers(record.id)
            if self.settings.cleanup:
                fault = hooks.clean_up(self.settings, hooks.job_variables(record, spec), "lost")
            record.end("lost", why, node_fault=fault)
            return True
        return False


def _kill_leftovers(record: Record) -> str:
    """Kill the job's processes, and return why it has no supervisor."""
    supervisor = record.supervisor()
    if not (supervisor and supervisor.boot_id == processes.boot_id()):
        return "its machine restarted"
    # A few rounds, for whatever was being forked during the last one.
    for _ in range(3):
        leftovers = processes.leftover_processes(record.script(), ATTEMPT_VARIABLE, record.id)
        processes.signal_all(leftovers, signal.SIGKILL)
    return "its supervisor was killed"
