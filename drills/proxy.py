"""A TCP proxy on loopback between one node and the server, which a drill can make fail."""

import socket
import socketserver
import threading
from contextlib import suppress
from enum import Enum
from typing import Self


class Mode(Enum):
    """What the proxy does. The values complete the phrase "its proxy"."""

    OPEN = "works"
    REFUSE = "refuses connections"
    HANG = "hangs"
    DROP_REPLIES = "drops replies"
    DELAY_LAUNCHES = "delays replies"
    """It delays every reply from the first one that carries a job."""


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target = ("127.0.0.1", target_port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.mode = Mode.OPEN
        self.delayed: list[bytes] = []
        """The parts of replies that wait for the mode to change."""
        self.changed = threading.Condition()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.switch_to(Mode.OPEN)
        self.shutdown()
        self.server_close()

    def switch_to(self, mode: Mode) -> None:
        with self.changed:
            self.mode, self.delayed = mode, []
            self.changed.notify_all()

    def delay(self, reply: bytes) -> None:
        """Block for as long as this part of a reply is to be delayed."""
        with self.changed:
            if self.mode is Mode.DELAY_LAUNCHES and (self.delayed or b'"script"' in reply):
                self.delayed.append(reply)
                self.changed.wait_for(lambda: self.mode is not Mode.DELAY_LAUNCHES)


class _Connection(socketserver.BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        if self.server.mode is Mode.REFUSE:
            return
        self.is_silent = False
        """Once anything is swallowed, the node hears nothing more, not even a close."""
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            for each in (self.request, upstream):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_replies, args=[upstream], daemon=True).start()
            try:
                self._pass_requests(upstream)
            finally:
                upstream.shutdown(socket.SHUT_RDWR)

    def _pass_requests(self, upstream: socket.socket) -> None:
        while (data := self.request.recv(65_536)) and self.server.mode is not Mode.REFUSE:
            self.is_silent |= self.server.mode is Mode.HANG
            if not self.is_silent:
                upstream.sendall(data)

    def _pass_replies(self, upstream: socket.socket) -> None:
        with suppress(OSError):
            while (data := upstream.recv(65_536)) and self.server.mode is not Mode.REFUSE:
                self.server.delay(data)
                self.is_silent |= self.server.mode in (Mode.HANG, Mode.DROP_REPLIES)
                if not self.is_silent:
                    self.request.sendall(data)
        if not self.is_silent:
            with suppress(OSError):
                self.request.shutdown(socket.SHUT_RDWR)
