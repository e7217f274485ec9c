"""The script of an interactive job: it runs one command for a client, who may come and go.

As a program it hands the channel that is its standard input to that script.
"""

import select
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

from shunter.channels.link import Link
from shunter.errors import ShunterError
from shunter.node import commands
from shunter.node.job_folder import JobFolder

HAND_OVER_TIMEOUT_S = 15


class ClientGone(ShunterError):
    exit_status = 128 + signal.SIGHUP


def host(command: Sequence[str], timeout_s: float) -> int:
    """Run the command once the client comes, and return its exit code."""
    ours, theirs = socket.socketpair()
    with theirs:
        runner = subprocess.Popen(
            [*commands.python("shunter.steps.runner"), *command], stdin=theirs.fileno()
        )
    link, stopped = Link(ours), list[int]()
    # It outlives the command, whose last output the client should get.
    signal.signal(signal.SIGTERM, lambda number, _: stopped.append(number))
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    with socket.create_server(_address(), family=socket.AF_UNIX) as listener:
        is_over = False
        while not (is_over or stopped) and time.monotonic() < link.heard_at + timeout_s:
            if select.select([listener], [], [], 0.2)[0]:
                is_over = link.carry(_take_channel(listener), unless_readable=listener)
    link.close()
    status = runner.wait()
    if not (is_over or stopped):
        raise ClientGone(f"Its client has been gone for {timeout_s:g} s, so the job ends.")
    return status


def _take_channel(listener: socket.socket) -> socket.socket:
    with listener.accept()[0] as messenger:
        _, [descriptor], _, _ = socket.recv_fds(messenger, 1, 1)
    return socket.socket(fileno=descriptor)


def _address() -> str:
    if not ((folder := JobFolder.of_this_job()) and folder.run.exists()):
        raise ShunterError("`shunter session` works only as the script of `shunter shell`.")
    return str(folder.run / "session")


def _hand_over() -> None:
    deadline = time.monotonic() + HAND_OVER_TIMEOUT_S
    with socket.socket(socket.AF_UNIX) as messenger:
        while messenger.connect_ex(_address()):  # The script may be only starting.
            if time.monotonic() > deadline:
                return
            time.sleep(0.02)
        socket.send_fds(messenger, [b"."], [0])


if __name__ == "__main__":
    with suppress(ShunterError, OSError):  # The client finds the channel closed.
        _hand_over()
