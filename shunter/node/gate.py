"""Where a job's steps ask a supervisor to start their tasks.

There is a Unix socket for steps on the same node and, in a job of several nodes, a TCP port for the
others. Each side proves that it knows the job's secret, and never sends it:

    gate     its nonce
    caller   a nonce, a request of one byte, and its proof
    gate     its proof
"""

import hmac
import os
import socket
from contextlib import ExitStack, suppress
from enum import Enum
from typing import NamedTuple

from shunter.node import steps

NONCE_BYTES, PROOF_BYTES = 16, 32
CALL_BYTES = NONCE_BYTES + 1 + PROOF_BYTES
MAX_UNPROVEN = 256
TIMEOUT_S = 60


class Request(bytes, Enum):
    NUMBER = b"n"
    """Answered with the number of a new step, in digits."""
    RUNNER = b"r"
    """The connection goes to a new runner of tasks."""


class Call(NamedTuple):
    request: Request
    connection: socket.socket


def call(address: str | tuple[str, int], secret: str, request: Request) -> socket.socket:
    """Return a connection to a gate that has accepted the request. Raises OSError."""
    with ExitStack() as on_failure:
        if isinstance(address, str):
            connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(address)
        else:
            connection = on_failure.enter_context(socket.create_connection(address, TIMEOUT_S))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        theirs, ours = _receive(connection, NONCE_BYTES), os.urandom(NONCE_BYTES) + request
        connection.sendall(ours + _proof(secret, b"caller", theirs + ours))
        expected = _proof(secret, b"gate", theirs + ours)
        if not hmac.compare_digest(_receive(connection, PROOF_BYTES), expected):
            raise ConnectionError("It does not belong to this job")
        connection.settimeout(None)
        on_failure.pop_all()
    return connection


class Gate:
    """The supervisor's side. It never waits for a caller, who may be anybody."""

    def __init__(self, secret: str, local: socket.socket, *, is_public: bool) -> None:
        self.secret, self.listeners, self.port = secret, [local], None
        self.unproven: dict[socket.socket, bytes] = {}
        """Each caller's nonce from us, and then what it has sent so far."""
        if is_public:
            is_dual = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if is_dual else socket.AF_INET
            public = socket.create_server(
                ("", 0), family=family, dualstack_ipv6=is_dual, backlog=steps.MAX_CONNECTIONS
            )
            public.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.listeners.append(public)
            self.port = int(public.getsockname()[1])
        for listener in self.listeners:
            listener.setblocking(False)

    @property
    def sockets(self) -> list[socket.socket]:
        return [*self.unproven, *self.listeners]

    def receive(self, ready: socket.socket) -> Call | None:
        """Handle what has arrived on one of its sockets. Returns a call once it is proven."""
        if ready in self.listeners:
            with suppress(OSError):
                self._greet(ready.accept()[0])
        elif ready in self.unproven:
            with suppress(OSError, ValueError):
                return self._read(ready)
            self._drop(ready)
        return None

    def close(self) -> None:
        for each in self.sockets:
            each.close()
        self.listeners, self.unproven = [], {}

    def _greet(self, connection: socket.socket) -> None:
        if len(self.unproven) >= MAX_UNPROVEN:
            self._drop(next(iter(self.unproven)))
        self.unproven[connection] = nonce = os.urandom(NONCE_BYTES)
        connection.send(nonce)

    def _read(self, connection: socket.socket) -> Call | None:
        """Raises OSError or ValueError for a caller that should be dropped."""
        lacking = NONCE_BYTES + CALL_BYTES - len(self.unproven[connection])
        if not (data := connection.recv(lacking, socket.MSG_DONTWAIT)):
            raise ConnectionError
        self.unproven[connection] += data
        if len(data) < lacking:
            return None
        said, proof = (
            self.unproven[connection][:-PROOF_BYTES],
            self.unproven[connection][-PROOF_BYTES:],
        )
        if not hmac.compare_digest(proof, _proof(self.secret, b"caller", said)):
            raise ValueError
        request = Request(said[-1:])
        connection.send(_proof(self.secret, b"gate", said))
        del self.unproven[connection]
        return Call(request, connection)

    def _drop(self, connection: socket.socket) -> None:
        del self.unproven[connection]
        connection.close()


def _proof(secret: str, side: bytes, said: bytes) -> bytes:
    return hmac.digest(secret.encode(), side + said, "sha256")


def _receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise ConnectionError("The job is no longer there")
        data += more
    return data
