"""One end of a channel, as a plain socket.

As a program it is a node's end, and joins the channel to the socket that is its standard input.
"""

import os
import signal
import socket
import sys
import threading
from contextlib import closing, suppress
from typing import Any, cast

from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from shunter.client.address import is_loopback
from shunter.errors import Unreachable

RELAY = "relay/"
CHUNK_BYTES = 1 << 16
CLOSE_TIMEOUT_S, PING_TIMEOUT_S = 2, 60


def open_socket(url: str, ticket: str) -> socket.socket:
    """Call the server's relay, and return a socket that leads through it."""
    ours, theirs = socket.socketpair()
    threading.Thread(target=_join, args=[call(url, RELAY, ticket), theirs], daemon=True).start()
    return ours


def call(url: str, path: str, token: str, **options: Any) -> ClientConnection:
    """Open a WebSocket to a route of the API. The caller closes it."""
    try:
        connecting = connect(
            f"ws{url.removeprefix('http')}/api/v1/{path}",
            additional_headers={"Authorization": f"Bearer {token}"},
            proxy=None if is_loopback(url) else True,
            compression=None,
            ping_timeout=PING_TIMEOUT_S,
            close_timeout=CLOSE_TIMEOUT_S,
            **options,
        )
        return cast(ClientConnection, connecting.__enter__())
    except InvalidStatus as refusal:
        status, said = refusal.response.status_code, bytes(refusal.response.body or b"")[:200]
        raise Unreachable(f"{url} refused a WebSocket: {status} {said!r}") from None
    except (OSError, WebSocketException) as error:
        raise Unreachable(f"Cannot open a WebSocket to {url}: {error}.") from None


def _join(websocket: ClientConnection, local: socket.socket) -> None:
    """Copy both ways, until either side ends."""

    def copy_inward() -> None:
        with suppress(OSError, WebSocketException):
            while True:
                local.sendall(websocket.recv(decode=False))
        with suppress(OSError):
            local.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=copy_inward, daemon=True).start()
    with local, closing(websocket), suppress(OSError, WebSocketException):
        while data := local.recv(CHUNK_BYTES):
            websocket.send(data)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # It carries the last words of a stopped job.
    try:
        _join(call(os.environ["URL"], RELAY, os.environ["TICKET"]), socket.socket(fileno=0))
    except Unreachable as error:
        sys.exit(str(error))
