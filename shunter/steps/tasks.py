"""Starts the tasks of a step on this node: their environment, their streams and their process."""

import errno
import fcntl
import os
import shutil
import signal
import termios
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from shunter.common import file_patterns, process_limits
from shunter.node.job_folder import JobFolder
from shunter.steps.wire import Kind, Order, TaskOrder


@dataclass
class Task:
    rank: int
    pid: int = 0
    input: int | None = None
    outputs: dict[int, Kind] = field(default_factory=dict)
    """The descriptors from which to read what it prints."""
    has_terminal: bool = False


class Starter:
    def __init__(self, order: Order) -> None:
        self.order = order
        self.files: dict[Path, int] = {}
        """Each output file is opened once, so that a task cannot truncate another's lines."""
        self.environment = _for_this_node(order)
        self.cwd = order.get("cwd") or os.environ.get("PWD", "/")

    def start(self, wanted: TaskOrder) -> Task:
        """Raises OSError if one of the task's files cannot be opened."""
        task, environment = Task(wanted["rank"]), self.environment | wanted.get("env", {})
        if "gpus" in wanted:
            environment |= _gpu_variables(wanted["gpus"])
        if "terminal" in self.order and task.rank == 0:
            streams = [_terminal(task, self.order["terminal"])] * 3
        else:
            streams = [
                self._input(task, wanted, environment),
                self._output(task, "output", Kind.STDOUT, environment),
                self._output(task, "error", Kind.STDERR, environment),
            ]
        if not (pid := os.fork()):
            self._become(task, streams, environment)
        for descriptor in set(streams):
            os.close(descriptor)
        task.pid = pid
        return task

    def _path(self, stream: str, environment: dict[str, str]) -> Path | None:
        if not (pattern := self.order.get("files", {}).get(stream)):
            return None
        return Path(
            self.cwd, file_patterns.expand(pattern, file_patterns.of_variables(environment))
        )

    def _input(self, task: Task, wanted: TaskOrder, environment: dict[str, str]) -> int:
        if (path := self._path("input", environment)) or not wanted["takes_input"]:
            return os.open(path or os.devnull, os.O_RDONLY)
        theirs, task.input = os.pipe()
        return theirs

    def _output(self, task: Task, stream: str, kind: Kind, environment: dict[str, str]) -> int:
        if path := self._path(stream, environment):
            if path not in self.files:
                append = self.order.get("append", False)
                self.files[path] = file_patterns.open_output(path, append=append)
            return os.dup(self.files[path])
        ours, theirs = os.pipe()
        task.outputs[ours] = kind
        return theirs

    def _become(self, task: Task, streams: list[int], environment: dict[str, str]) -> NoReturn:
        """Turn the forked child into the task. If that fails, the error's number is its status."""
        command, status = self.order["command"], 1
        try:
            os.setsid()
            for number, descriptor in enumerate(streams):
                os.dup2(descriptor, number)
            if task.has_terminal:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            for each in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                signal.signal(each, signal.SIG_DFL)
            process_limits.apply(self.order.get("rlimits", {}))
            if "SLURM_STEP_ID" in environment:
                environment["SLURM_TASK_PID"] = str(os.getpid())
            os.chdir(self.cwd)
            _execute(command, environment)
        except OSError as error:
            doing = f"enter {self.cwd}" if error.filename == self.cwd else f"run {command[0]}"
            os.write(2, os.fsencode(f"shunter: error: cannot {doing}: {error.strerror}\n"))
            status = error.errno or status
        finally:
            os._exit(status)


def _execute(command: list[str], environment: dict[str, str]) -> None:
    search = f"{environment.get('PATH', os.defpath)}:."  # As srun does, it looks here last.
    program = shutil.which(command[0], path=search) or command[0]
    try:
        os.execve(program, command, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    os.execve("/bin/sh", ["sh", program, *command[1:]], environment)  # It has no shebang.


def _for_this_node(order: Order) -> dict[str, str]:
    """Return the caller's variables, with this node's own where the nodes differ."""
    if "env" not in order:
        return dict(os.environ)
    found = order["env"]
    if (theirs := JobFolder.of_this_job(found)) and (ours := JobFolder.of_this_job()):
        found = {k: v.replace(str(theirs.path), str(ours.path)) for k, v in found.items()}
    own = order.get("from_node", [])
    found = {name: value for name, value in found.items() if name not in own}
    return found | {name: os.environ[name] for name in own if name in os.environ}


def _gpu_variables(positions: list[int]) -> dict[str, str]:
    def chosen(name: str) -> str:
        listed = os.environ.get(name, "").split(",")
        return ",".join(listed[position] for position in positions if position < len(listed))

    found = {"CUDA_VISIBLE_DEVICES": chosen("CUDA_VISIBLE_DEVICES")}
    return found | {"SLURM_STEP_GPUS": chosen("SLURM_JOB_GPUS")} if positions else found


def _terminal(task: Task, size: list[int]) -> int:
    ours, theirs = os.openpty()
    resize(ours, size)
    task.input, task.outputs, task.has_terminal = os.dup(ours), {ours: Kind.STDOUT}, True
    return theirs


def resize(terminal: int, size: list[int]) -> None:
    rows, columns = size
    with suppress(termios.error):
        termios.tcsetwinsize(terminal, (rows, columns))
