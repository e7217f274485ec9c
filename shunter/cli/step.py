"""`shunter step`: runs a step's tasks, and tells the job's supervisor which processes they are."""

import errno
import json
import os
import resource
import shutil
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from shunter.common import linux
from shunter.errors import ShunterError
from shunter.node import procfs, steps

FORWARDED_SIGNALS = {
    signal.Signals[f"SIG{name}"]
    for name in ("ALRM", "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "XCPU")
}
# Upper bounds on this command's start-up. Any more was used by a shell that exec'd it.
START_UP_S, START_UP_READ = 0.5, 8 << 20
MAXRSS_SLACK_KIB = 4096


class CannotRun(ShunterError):
    exit_status = 127


def run(command: Sequence[str], tasks: int) -> int:
    """Run the tasks, and return the highest of their exit codes."""
    with _connect() as connection:
        try:
            mark = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + MAXRSS_SLACK_KIB
            steps.send(connection, "begin", tasks, mark, inherited := _inherited())
            [number] = json.loads(connection.recv(steps.MESSAGE_BYTES))
        except (OSError, ValueError):
            raise ShunterError("The job's supervisor does not answer.") from None
        linux.adopt_orphans()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *FORWARDED_SIGNALS})
        running: set[int] = set()
        try:
            for index in range(tasks):
                running.add(pid := _start(command, number, index, tasks))
                steps.send(connection, "task", index, pid)
            return _wait_for(running, connection, inherited)
        except OSError as error:
            _signal_all(running, signal.SIGKILL)
            raise CannotRun(f"Cannot run {command[0]}: {error.strerror}.") from None


def _inherited() -> procfs.Usage:
    """Return what this process used before a shell replaced itself with this command."""
    this_process = procfs.process(os.getpid())
    used = this_process.usage if this_process else procfs.Usage()
    start_up = procfs.Usage(min(time.process_time(), START_UP_S), START_UP_READ)
    return used.less(start_up).at_least(procfs.Usage())


def _connect() -> socket.socket:
    if not (path := os.environ.get(steps.SOCKET_VARIABLE)):
        raise ShunterError("`shunter step` works only inside a job.")
    connection = steps.new_socket()
    try:
        connection.connect(path)
    except OSError as error:
        raise ShunterError(f"Cannot reach the job's supervisor: {error.strerror}.") from None
    return connection


def _start(command: Sequence[str], number: int, index: int, tasks: int) -> int:
    rank = int(os.environ.get("SHUNTER_NODE_RANK", 0)) * tasks + index
    ours = {"STEP_ID": number, "TASK_ID": rank, "LOCAL_TASK_ID": index, "TASKS": tasks}
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    spawn = partial(
        os.posix_spawnp,
        file_actions=no_input if index else [],
        setsigmask=[],
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # Python ignores these.
    )
    environment = os.environ | {f"SHUNTER_{name}": str(value) for name, value in ours.items()}
    try:
        return spawn(command[0], list(command), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    script = shutil.which(command[0]) or command[0]  # It has no shebang.
    return spawn("/bin/sh", ["sh", script, *command[1:]], environment)


def _wait_for(running: set[int], connection: socket.socket, reported: procfs.Usage) -> int:
    supervisor, highest_status = steps.peer_pid(connection), 0
    while running:
        info = signal.sigwaitinfo({signal.SIGCHLD, *FORWARDED_SIGNALS})
        # The supervisor signals every process itself.
        if info.si_signo != signal.SIGCHLD and info.si_pid != supervisor:
            _signal_all(running, info.si_signo)
        with suppress(ChildProcessError):
            while dead := procfs.reap():
                steps.send(connection, "reaped", dead.pid, dead.usage, dead.hwm)
                reported = reported.plus(dead.usage)
                if dead.pid in running:
                    running.remove(dead.pid)
                    highest_status = max(
                        highest_status, dead.status if dead.status >= 0 else 128 - dead.status
                    )
    if this_process := procfs.process(os.getpid()):
        steps.send(connection, "end", this_process.usage.less(reported).at_least(procfs.Usage()))
    return highest_status


def _signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
