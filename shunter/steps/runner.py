"""Runs tasks for a caller at the other end of its standard input, which is a socket.

Its arguments are the command to run if the caller names none. Without those, it runs a shell.
"""

import json
import os
import queue
import resource
import select
import selectors
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from shunter.common import linux
from shunter.errors import ShunterError
from shunter.node import procfs
from shunter.node.job_folder import JobFolder
from shunter.steps import tasks
from shunter.steps.reporting import Reporter, exit_code
from shunter.steps.tasks import Task
from shunter.steps.wire import CHUNK_BYTES, Frame, Kind, Order, Wire

MAX_CHUNKS_AT_ONCE = 32
LAST_WORD_TIMEOUT_S = 5


class Runner:
    def __init__(self, wire: Wire, frames: Iterator[Frame], order: Order) -> None:
        self.wire, self.frames, self.order = wire, frames, order
        self.reporter, self.selector = Reporter(), selectors.DefaultSelector()
        self.tasks: list[Task] = []
        self.running: dict[int, Task] = {}
        self.input: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.is_terminating = False
        self.highest_status = 0

    def run(self) -> int:
        """Run the tasks, leave none of their processes behind, and return the highest exit code."""
        linux.adopt_orphans()
        self._start_tasks()
        exits = self._listen_for_signals()
        threading.Thread(target=self._feed, daemon=True).start()
        (listening := threading.Thread(target=self._obey, daemon=True)).start()
        self._reap()
        while self.running or _has_leftovers_that_save():
            ready = [key for key, _ in self.selector.select()]
            for key in ready:
                if key.data:
                    self._pass_on(key.data, key.fd)
            if any(key.fd == exits for key in ready):
                os.read(exits, CHUNK_BYTES)
                self._reap()
        self._kill_leftovers()
        for task in self.tasks:
            self._drain(task)
        self.reporter.end()
        # Closing a socket that has unread input would discard what the caller has yet to read.
        self.wire.hang_up(socket.SHUT_WR)
        listening.join(LAST_WORD_TIMEOUT_S)
        return self.highest_status

    def _start_tasks(self) -> None:
        wanted, starter = self.order["tasks"], tasks.Starter(self.order)
        if "umask" in self.order:
            os.umask(self.order["umask"])
        if "step" in self.order:
            with suppress(ShunterError):  # The tasks run, even if they cannot be profiled.
                self.reporter.begin(len(wanted), self.order["step"])
        for index, each in enumerate(wanted):
            try:
                task = starter.start(each)
            except OSError as error:
                problem = f"shunter: error: cannot open {error.filename}: {error.strerror}\n"
                self.wire.send(Kind.STDERR, each["rank"], os.fsencode(problem))
                self._report_exit(each["rank"], 1)
                continue
            self.reporter.started(index, task.pid, task.rank)
            self.tasks.append(task)
            self.running[task.pid] = task
            for descriptor in task.outputs:
                self.selector.register(descriptor, selectors.EVENT_READ, task)

    def _listen_for_signals(self) -> int:
        exits, signal_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(signal_end, warn_on_full_buffer=False)
        for number in (
            signal.SIGCHLD,
            signal.SIGUSR1,
            signal.SIGUSR2,
            signal.SIGHUP,
            signal.SIGINT,
        ):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._terminate(is_from_supervisor=True))
        self.selector.register(exits, selectors.EVENT_READ)
        return exits

    def _reap(self) -> None:
        for dead in self.reporter.reap():
            if task := self.running.pop(dead.pid, None):
                self._drain(task)
                self._report_exit(task.rank, dead.status)

    def _report_exit(self, rank: int, status: int) -> None:
        self.highest_status = max(self.highest_status, exit_code(status))
        self.wire.send(Kind.EXITED, rank, b"%d" % status)

    def _drain(self, task: Task) -> None:
        """Pass on what waits in the task's pipes. A child of its may still be filling them."""
        for descriptor in list(task.outputs):
            (waiting := select.poll()).register(descriptor, select.POLLIN)
            for _ in range(MAX_CHUNKS_AT_ONCE):
                if descriptor in task.outputs and waiting.poll(0):
                    self._pass_on(task, descriptor)

    def _pass_on(self, task: Task, descriptor: int) -> None:
        data = b""
        with suppress(OSError):  # That is how a terminal ends.
            data = os.read(descriptor, CHUNK_BYTES)
        if data:
            self.wire.send(task.outputs[descriptor], task.rank, data)
        else:
            self.selector.unregister(descriptor)
            del task.outputs[descriptor]

    def _obey(self) -> None:
        for kind, number, data in self.frames:
            if kind == Kind.INPUT:
                self.input.put(data)
            elif kind == Kind.SIGNAL:
                _signal(list(self.running), number)
            elif kind == Kind.TERMINATE:
                self._terminate()
            elif kind == Kind.RESIZE:
                for task in self.tasks:
                    if task.has_terminal and task.input is not None:
                        tasks.resize(task.input, json.loads(data))
        _signal(_descendants(), signal.SIGKILL)  # The caller is gone, or has had enough.

    def _feed(self) -> None:
        """Write the input to each task that still reads it."""
        readers = [task.input for task in self.tasks if task.input is not None]
        while data := self.input.get():
            for descriptor in list(readers):
                try:
                    linux.write_all(descriptor, data)
                except OSError:
                    readers.remove(descriptor)
            self.wire.send(Kind.TAKEN, len(readers))
        for task in self.tasks:
            if task.input is not None and task.has_terminal:
                with suppress(OSError):
                    os.write(task.input, b"\x04")
            elif task.input is not None:
                os.close(task.input)

    def _terminate(self, *, is_from_supervisor: bool = False) -> None:
        """Ask the tasks to end, once. The supervisor leaves that to the runners of steps alone."""
        if self.is_terminating:
            return
        self.is_terminating = True
        if "step" in self.order or not is_from_supervisor:
            _signal(_descendants(), signal.SIGTERM, signal.SIGCONT)
        # An interactive shell ignores SIGTERM.
        _signal(
            [task.pid for task in list(self.running.values()) if task.has_terminal], signal.SIGHUP
        )

    def _kill_leftovers(self) -> None:
        deadline = time.monotonic() + LAST_WORD_TIMEOUT_S  # One may have become another user's.
        while (leftovers := _descendants()) and time.monotonic() < deadline:
            _signal(leftovers, signal.SIGKILL)
            time.sleep(0.005)
            self._reap()


def _descendants() -> list[int]:
    return list(procfs.descendants(os.getpid()))


def _has_leftovers_that_save() -> bool:
    """Return whether a task's child may be saving a checkpoint. The supervisor times its grace."""
    folder = JobFolder.of_this_job()
    return bool(folder and folder.saving.exists() and _descendants())


def _signal(pids: list[int], *numbers: int) -> None:
    for pid in pids:
        for number in numbers:
            with suppress(OSError):
                os.kill(pid, number)


def main(command: list[str]) -> int:
    wire = Wire(socket.socket(fileno=os.dup(0)))
    wire.connection.setblocking(True)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    frames = iter(wire)
    if (first := next(frames, None)) is None:
        return 1
    order: Order = json.loads(first.data)
    order["command"] = order.get("command") or command or [os.environ.get("SHELL", "/bin/sh")]
    # Each task takes three descriptors here, and gets the limit that it would have had.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    order["rlimits"] = {"nofile": soft} | order.get("rlimits", {})
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return Runner(wire, frames, order).run()


if __name__ == "__main__":
    os._exit(main(sys.argv[1:]))  # Python's shutdown would be charged to the job.
