"""A small process that forks supervisors, so that none pays for starting Python.

It has none of the worker's environment, memory or open files, and so neither have they. It leaves
the worker's process tree, so that even killing that whole tree reaches no job, and it exits when
the worker's end of its socket closes.

A fork costs more than a short job does. So a supervisor whose job was short, and has left nothing
behind, asks for another.
"""

import gc
import os
import select
import signal
import socket
import subprocess
import sys
import time
import traceback
from pathlib import Path
from typing import NoReturn

from shunter.common.unix_accounts import bash, own_account
from shunter.node import cpu_layout, procfs
from shunter.node.processes import boot_id
from shunter.node.record import Record
from shunter.node.script import inherited_environment
from shunter.node.supervisor import Signals, Supervisor

REQUEST_BYTES = 8192
MAX_IN_TOUCH = 256
KEEP_IN_TOUCH_S = 3
"""The launcher hangs up on a supervisor this long after its last request, so an idle one exits."""


class Launcher:
    """Starts the launcher process, and sends it the worker's launch requests."""

    def __init__(self, node_folder: Path) -> None:
        self._log = node_folder / "supervisors.log"
        self._socket = self._start()

    def launch(self, record: Record, launch_by: float) -> None:
        """Have a supervisor run it. Asking twice is harmless: only one wins the start marker."""
        request = b"%f %s" % (launch_by, bytes(record.folder))
        try:
            self._socket.send(request)
        except ConnectionError:
            self._socket = self._start()
            self._socket.send(request)

    def close(self) -> None:
        self._socket.close()

    def _start(self) -> socket.socket:
        ours, requests = _socket_pair()
        python_path = os.pathsep.join(filter(None, sys.path))
        with requests, self._log.open("ab") as log:
            subprocess.run(
                [sys.executable, "-P", "-m", "shunter.node.launcher"],
                env=inherited_environment() | {"PYTHONPATH": python_path},
                cwd="/",
                stdin=requests.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,
                check=True,
            )
        return ours


class Supervisors:
    """The launcher's connections to the supervisors that it has lately given a request."""

    def __init__(self) -> None:
        self.asked_at: dict[socket.socket, float] = {}

    def assign(self, request: bytes) -> None:
        """Give the request to an idle supervisor, or else to a new one."""
        for connection in list(self.asked_at):
            try:
                if connection.recv(1, socket.MSG_DONTWAIT):
                    connection.send(request)
                    self.asked_at[connection] = time.monotonic()
                    return
            except BlockingIOError:
                continue  # It is still busy.
            except ConnectionError:
                pass
            self._hang_up(connection)
        self._fork(request)

    def hang_up_on_old_ones(self) -> None:
        cutoff = time.monotonic() - KEEP_IN_TOUCH_S
        for connection in [each for each, at in self.asked_at.items() if at < cutoff]:
            self._hang_up(connection)

    def _hang_up(self, connection: socket.socket) -> None:
        del self.asked_at[connection]
        connection.close()

    def _fork(self, request: bytes) -> None:
        if len(self.asked_at) == MAX_IN_TOUCH:
            self._hang_up(next(iter(self.asked_at)))
        ours, theirs = _socket_pair()
        self.asked_at[ours] = time.monotonic()
        if os.fork() == 0:
            for connection in self.asked_at:
                connection.close()
            _supervise(request, theirs)
        theirs.close()


def serve() -> None:
    if os.fork():
        return
    # A signal that nohup or `&` had the worker ignore would stay ignored in every job.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the supervisors.
    # What is done here is not done again in each supervisor.
    of_the_machine = (boot_id, cpu_layout.own, procfs.nominal_frequency, procfs.huge_page_size)
    for cached in (own_account, bash, *of_the_machine):
        cached()
    gc.freeze()
    supervisors = Supervisors()
    while True:
        if select.select([0], [], [], 1 if supervisors.asked_at else None)[0]:
            if not (request := os.read(0, REQUEST_BYTES)):
                return
            supervisors.assign(request)
        supervisors.hang_up_on_old_ones()


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _next_request(launcher: socket.socket) -> bytes:
    # With no job, a request to stop ends this process, and is not taken for the next job's.
    handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        launcher.send(b".")
        return launcher.recv(REQUEST_BYTES)
    except ConnectionError:
        return b""
    finally:
        signal.signal(signal.SIGTERM, handler)


def _supervise(request: bytes, launcher: socket.socket) -> NoReturn:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        signals = Signals()
        while request:
            launch_by, _, folder = os.fsdecode(request).partition(" ")
            supervisor = Supervisor(Record(Path(folder)), signals)
            supervisor.run(float(launch_by))
            if not supervisor.make_ready_for_another():
                break
            request = _next_request(launcher)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve()
