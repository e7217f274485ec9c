"""The socket over which `shunter step` tells the supervisor of its tasks.

Each message is a JSON list:

    ["begin", TASKS, MARK, USAGE]   answered with the step's number
    ["begin", TASKS, MARK, USAGE, NUMBER]   from a runner, whose step has its number already
    ["task", INDEX, PID]            and from a runner, the task's rank in the whole step
    ["reaped", PID, USAGE, MARK]
    ["end", USAGE]                  the step's own, as it exits
"""

import json
import select
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from shunter.node.procfs import Usage

SOCKET_VARIABLE = "SHUNTER_STEP_SOCKET"
MAX_TASKS = 1024
MAX_CONNECTIONS = 512
MESSAGE_BYTES = 512


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def peer_pid(connection: socket.socket) -> int:
    credentials = connection.getsockopt(
        socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i")
    )
    return int(struct.unpack("3i", credentials)[0])


def send(connection: socket.socket, *message: object) -> None:
    # A peer that has exited needs no message.
    with suppress(OSError):
        connection.send(json.dumps(message).encode())


def parse_number(value: Any, maximum: float = 2**52) -> float:
    """Validate a number that a job sent. The supervisor may be root, and trusts no job."""
    if not 0 <= (number := float(value)) <= maximum:
        raise ValueError(f"{number} is out of range")
    return number


def parse_usage(values: Any) -> Usage:
    return Usage(*map(parse_number, values))


class Numbers:
    """Numbers a job's steps from 0, whether they start through this socket or the gate."""

    def __init__(self) -> None:
        self.count = 0

    def take(self) -> int:
        self.count += 1
        return self.count - 1


class StepServer:
    """Accepts connections from `shunter step`, and reads their messages."""

    def __init__(self, listener: socket.socket) -> None:
        self.listener = listener
        self.connections: dict[socket.socket, int] = {}

    @property
    def sockets(self) -> list[socket.socket]:
        return (
            [*self.connections, self.listener]
            if len(self.connections) < MAX_CONNECTIONS
            else [*self.connections]
        )

    def readable(self) -> list[socket.socket]:
        """List the connections on which a message waits."""
        return select.select(self.connections, [], [], 0)[0] if self.connections else []

    def messages(self, ready: socket.socket) -> Iterator[tuple[int, bytes]]:
        """Yield the messages on a readable socket, each with its sender's PID."""
        with suppress(BlockingIOError):
            if ready is self.listener:
                connection, _ = self.listener.accept()
                connection.setblocking(False)
                self.connections[connection] = peer_pid(connection)
                return
            for _ in range(2 * MAX_TASKS):  # Bounded, so that a flood cannot delay the limits.
                try:
                    message = ready.recv(MESSAGE_BYTES)
                except ConnectionError:
                    message = b""
                if not message:
                    del self.connections[ready]
                    ready.close()
                    return
                yield self.connections[ready], message
