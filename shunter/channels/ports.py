"""Carries many TCP connections over one channel, since a browser makes many.

As a program it is a node's end, on its standard input. Its argument is the port to connect to.
"""

import itertools
import queue
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum, auto
from functools import partial

from shunter.steps.wire import CHUNK_BYTES, MAX_UNTAKEN, Wire


class Kind(IntEnum):
    OPEN = auto()
    DATA = auto()
    """Without bytes, it ends one direction."""
    TAKEN = auto()
    REFUSED = auto()
    ABORT = auto()


class Stream:
    """One connection. It waits for its own reader alone, so it cannot hold up the others."""

    def __init__(self, wire: Wire, number: int) -> None:
        self.send = partial(wire.send, number=number)
        self.arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.untaken = threading.Semaphore(MAX_UNTAKEN)
        self.connection: socket.socket | None = None
        self.is_aborted = False

    def carry(self, connection: socket.socket) -> None:
        self.connection = connection
        with connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            (
                writing := threading.Thread(target=self._write, args=[connection], daemon=True)
            ).start()
            self._read(connection)
            writing.join()

    def abort(self) -> None:
        self.is_aborted = True
        self.arrived.put(b"")
        self.untaken.release()
        if self.connection:
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    def _read(self, connection: socket.socket) -> None:
        try:
            while self.untaken.acquire() and not self.is_aborted:
                self.send(Kind.DATA, data=(data := connection.recv(CHUNK_BYTES)))
                if not data:
                    return
        except OSError:
            self._break_off()

    def _write(self, connection: socket.socket) -> None:
        try:
            while data := self.arrived.get():
                connection.sendall(data)
                self.send(Kind.TAKEN)
            connection.shutdown(socket.SHUT_WR)
        except OSError:
            self._break_off()

    def _break_off(self) -> None:
        self.send(Kind.ABORT)
        self.abort()


class Tunnel:
    def __init__(self, channel: socket.socket) -> None:
        self.wire, self.numbers = Wire(channel), itertools.count()
        self.streams: dict[int, Stream] = {}

    def add(self, connection: socket.socket) -> None:
        """On the user's side: join a local connection to a new one on the node."""
        number = next(self.numbers)
        self.streams[number] = Stream(self.wire, number)
        self.wire.send(Kind.OPEN, number)
        self._start(number, lambda: connection)

    def run(
        self,
        connect: Callable[[], socket.socket] | None = None,
        on_refusal: Callable[[str], None] = lambda why: None,
    ) -> None:
        """Serve the channel until it ends. Only the node's side can `connect`."""
        for kind, number, data in self.wire:
            if kind == Kind.OPEN and connect:
                self.streams[number] = Stream(self.wire, number)
                self._start(number, connect)
            elif (stream := self.streams.get(number)) is None:
                continue
            elif kind == Kind.DATA:
                stream.arrived.put(data)
            elif kind == Kind.TAKEN:
                stream.untaken.release()
            else:
                if kind == Kind.REFUSED:
                    on_refusal(data.decode(errors="replace"))
                stream.abort()
        for stream in list(self.streams.values()):
            stream.abort()

    def _start(self, number: int, connect: Callable[[], socket.socket]) -> None:
        def carry() -> None:
            try:
                self.streams[number].carry(connect())
            except OSError as error:
                self.wire.send(Kind.REFUSED, number, str(error.strerror).encode())
            del self.streams[number]

        threading.Thread(target=carry, daemon=True).start()


def _connect_here(port: int) -> socket.socket:
    with suppress(ConnectionRefusedError):
        return socket.create_connection(("localhost", port))
    # Scripts for Slurm often have Jupyter listen on the node's own address.
    try:
        return socket.create_connection((socket.gethostname(), port))
    except socket.gaierror:
        raise ConnectionRefusedError(0, "Connection refused") from None


if __name__ == "__main__":
    Tunnel(socket.socket(fileno=0)).run(partial(_connect_here, int(sys.argv[1])))
