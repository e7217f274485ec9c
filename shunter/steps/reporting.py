"""Tells the job's supervisor which processes are a step's tasks, so that each is profiled."""

import json
import os
import resource
import time
from collections.abc import Iterator
from contextlib import suppress

from shunter.errors import ShunterError
from shunter.node import procfs, steps

# Upper bounds on a step's start-up. Any more was used by a shell that exec'd it.
START_UP_S, START_UP_READ = 0.5, 8 << 20
MAXRSS_SLACK_KIB = 4096


class Reporter:
    """Until a step has begun, it reaps its tasks and tells nobody."""

    def __init__(self) -> None:
        self.connection = steps.new_socket()
        self.reported = procfs.Usage()

    @property
    def supervisor(self) -> int:
        return steps.peer_pid(self.connection)

    def begin(self, tasks: int, *number: int) -> int:
        """Begin a step, and return its number. It gets the next, unless it has one already."""
        if not (path := os.environ.get(steps.SOCKET_VARIABLE)):
            raise ShunterError("`shunter step` works only inside a job.")
        try:
            self.connection.connect(path)
        except OSError as error:
            raise ShunterError(f"Cannot reach the job's supervisor: {error.strerror}.") from None
        mark = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + MAXRSS_SLACK_KIB
        self.reported = _inherited()
        steps.send(self.connection, "begin", tasks, mark, self.reported, *number)
        try:
            return int(json.loads(self.connection.recv(steps.MESSAGE_BYTES))[0])
        except (OSError, ValueError):
            raise ShunterError("The job's supervisor does not answer.") from None

    def started(self, index: int, pid: int, *rank: int) -> None:
        steps.send(self.connection, "task", index, pid, *rank)

    def reap(self) -> Iterator[procfs.Reaped]:
        """Reap the children that have exited, which include the tasks' orphans."""
        with suppress(ChildProcessError):
            while dead := procfs.reap():
                steps.send(self.connection, "reaped", dead.pid, dead.usage, dead.hwm)
                self.reported = self.reported.plus(dead.usage)
                yield dead

    def end(self) -> None:
        if this_process := procfs.process(os.getpid()):
            own = this_process.usage.less(self.reported).at_least(procfs.Usage())
            steps.send(self.connection, "end", own)


def exit_code(status: int) -> int:
    """Return a status as a shell does, in which a signal is 128 and its number."""
    return status if status >= 0 else 128 - status


def _inherited() -> procfs.Usage:
    """Return what this process used before a shell replaced itself with it."""
    this_process = procfs.process(os.getpid())
    used = this_process.usage if this_process else procfs.Usage()
    start_up = procfs.Usage(min(time.process_time(), START_UP_S), START_UP_READ)
    return used.less(start_up).at_least(procfs.Usage())
