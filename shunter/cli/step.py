"""`shunter step`: runs a command as a step's tasks, which are profiled one by one."""

import errno
import os
import shutil
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from shunter.common import linux
from shunter.errors import ShunterError
from shunter.steps.reporting import Reporter, exit_code

FORWARDED_SIGNALS = {
    signal.Signals[f"SIG{name}"]
    for name in ("ALRM", "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "XCPU")
}


class CannotRun(ShunterError):
    exit_status = 127


def run(command: Sequence[str], tasks: int) -> int:
    """Run the tasks on this node, and return the highest of their exit codes."""
    reporter = Reporter()
    number = reporter.begin(tasks)
    linux.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *FORWARDED_SIGNALS})
    running: set[int] = set()
    try:
        for index in range(tasks):
            running.add(pid := _start(command, number, index, tasks))
            reporter.started(index, pid)
        return _wait_for(running, reporter)
    except OSError as error:
        _signal_all(running, signal.SIGKILL)
        raise CannotRun(f"Cannot run {command[0]}: {error.strerror}.") from None


def _start(command: Sequence[str], number: int, index: int, tasks: int) -> int:
    rank = int(os.environ.get("SHUNTER_NODE_RANK", 0)) * tasks + index
    ours = {"STEP_ID": number, "TASK_ID": rank, "LOCAL_TASK_ID": index, "TASKS": tasks}
    ours["STEP_TASKS"] = tasks * int(os.environ.get("SHUNTER_NODES", 1))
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


def _wait_for(running: set[int], reporter: Reporter) -> int:
    supervisor, highest_status = reporter.supervisor, 0
    while running:
        info = signal.sigwaitinfo({signal.SIGCHLD, *FORWARDED_SIGNALS})
        # The supervisor signals every process itself.
        if info.si_signo != signal.SIGCHLD and info.si_pid != supervisor:
            _signal_all(running, info.si_signo)
        for dead in reporter.reap():
            if dead.pid in running:
                running.remove(dead.pid)
                highest_status = max(highest_status, exit_code(dead.status))
    reporter.end()
    return highest_status


def _signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
