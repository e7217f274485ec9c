"""`shunter step`: runs a step's tasks, and tells the job's supervisor which processes they are."""

import json
import os
import resource
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress

from shunter import linux
from shunter.errors import ShunterError
from shunter.node import procfs, steps

PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}


class CannotRun(ShunterError):
    exit_status = 127


def run(command: Sequence[str], tasks: int) -> int:
    """Returns the highest of the tasks' exit codes."""
    with _connect() as line:
        try:
            steps.tell(line, "begin", tasks, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
            [number] = json.loads(line.recv(steps.MESSAGE_BYTES))
        except (OSError, ValueError):
            raise ShunterError("The job's supervisor does not answer.") from None
        linux.adopt_orphans()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *PASSED_ON})
        running: set[int] = set()
        try:
            for index in range(tasks):
                running.add(pid := _start(command, number, index, tasks))
                steps.tell(line, "task", index, pid)
            return _wait_for(running, line)
        except OSError as error:
            _signal_all(running, signal.SIGKILL)
            raise CannotRun(f"Cannot run {command[0]}: {error.strerror}.") from None


def _connect() -> socket.socket:
    if not (path := os.environ.get(steps.SOCKET_VARIABLE)):
        raise ShunterError("`shunter step` works only inside a job.")
    line = steps.new_socket()
    try:
        line.connect(path)
    except OSError as error:
        raise ShunterError(f"Cannot reach the job's supervisor: {error.strerror}.") from None
    return line


def _start(command: Sequence[str], number: int, index: int, tasks: int) -> int:
    rank = int(os.environ.get("SHUNTER_NODE_RANK", 0)) * tasks + index
    ours = {"STEP_ID": number, "TASK_ID": rank, "LOCAL_TASK_ID": index, "TASKS": tasks}
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    return os.posix_spawnp(
        command[0],
        list(command),
        os.environ | {f"SHUNTER_{name}": str(value) for name, value in ours.items()},
        file_actions=no_input if index else [],
        setsigmask=[],
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # Python ignores these.
    )


def _wait_for(running: set[int], line: socket.socket) -> int:
    supervisor, worst, reaped = steps.peer_pid(line), 0, procfs.Usage()
    while running:
        told = signal.sigwaitinfo({signal.SIGCHLD, *PASSED_ON})
        # The supervisor signals every process itself.
        if told.si_signo != signal.SIGCHLD and told.si_pid != supervisor:
            _signal_all(running, told.si_signo)
        with suppress(ChildProcessError):
            while dead := procfs.reap():
                steps.tell(line, "reaped", dead.pid, dead.usage, dead.faults, dead.mark)
                reaped = reaped.plus(dead.usage)
                if dead.pid in running:
                    running.remove(dead.pid)
                    worst = max(worst, dead.status if dead.status >= 0 else 128 - dead.status)
    if ourselves := procfs.process(os.getpid()):
        steps.tell(line, "end", ourselves.usage.less(reaped).at_least(procfs.Usage()))
    return worst


def _signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
