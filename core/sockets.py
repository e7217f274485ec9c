"""WebSockets, served apart from gunicorn's few threads, which must stay free for heartbeats.

A view checks who calls, and then gives the connection to an event loop in the same process.
"""

import asyncio
import os
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import cache

from django.http import HttpRequest, HttpResponse, JsonResponse
from websockets.datastructures import Headers
from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import State
from websockets.server import ServerProtocol

READ_BYTES = 1 << 16

_starting = threading.Lock()


class WebSocket:
    """The server's side of a WebSocket whose handshake is done."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._protocol = ServerProtocol(state=State.OPEN)

    @property
    def is_open(self) -> bool:
        return self._protocol.state is State.OPEN

    async def received(self, timeout_s: float | None = None) -> AsyncIterator[bytes]:
        """Yield the bytes that the caller sends, until it leaves. Its pings are answered."""
        while self.is_open and (
            data := await asyncio.wait_for(self._reader.read(READ_BYTES), timeout_s)
        ):
            self._protocol.receive_data(data)
            await self._flush()
            for frame in self._protocol.events_received():
                if isinstance(frame, Frame) and frame.opcode in (Opcode.BINARY, Opcode.CONT):
                    yield bytes(frame.data)

    async def send(self, message: bytes | str) -> None:
        if isinstance(message, str):
            self._protocol.send_text(message.encode())
        else:
            self._protocol.send_binary(message)
        await self._flush()

    def close(self) -> None:
        if self.is_open:
            self._protocol.send_close()
        self._writer.writelines(self._protocol.data_to_send())
        self._writer.close()

    async def _flush(self) -> None:
        self._writer.writelines(self._protocol.data_to_send())
        await self._writer.drain()


Handler = Callable[[WebSocket], Awaitable[None]]


class Sockets:
    """The WebSockets of one kind that this process serves, up to a limit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._running: set[Future[None]] = set()

    def check(self, request: HttpRequest) -> HttpResponse | None:
        """Return a refusal if the request cannot be served."""
        if request.method != "GET" or _handshake(request).status_code != 101:
            return refusal(426, "This takes a WebSocket. A proxy must pass on the Upgrade header.")
        if "gunicorn.socket" not in request.META:
            return refusal(409, "Only Shunter's own web server serves WebSockets.")
        if len(self._running) >= self._limit:
            return refusal(429, "The server has as many of these connections as it can take.")
        return None

    def serve(self, request: HttpRequest, handler: Handler) -> HttpResponse:
        """Give the connection of a request that `check` has passed to the handler."""
        connection = _take_over(request.META["gunicorn.socket"])
        serving = _serve(connection, _handshake(request).serialize(), handler)
        with _starting:
            running = asyncio.run_coroutine_threadsafe(serving, _loop())
        self._running.add(running)
        running.add_done_callback(self._running.discard)
        return HttpResponse(headers={"Connection": "close"})  # Nobody gets this.


def refusal(status: int, detail: str) -> JsonResponse:
    return JsonResponse({"detail": detail}, status=status)


async def until_one_ends(*work: Awaitable[None]) -> None:
    """Run all of them at once, and cancel the others when the first ends or fails."""
    tasks = list(map(asyncio.ensure_future, work))
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _handshake(request: HttpRequest) -> Response:
    wanted = [(k, v) for k, v in request.headers.items() if v.isascii() and v.isprintable()]
    return ServerProtocol().accept(Request(request.path, Headers(wanted)))


def _take_over(connection: socket.socket) -> socket.socket:
    """Return the connection, and leave gunicorn one in its place whose caller has hung up."""
    ours, (stand_in, hung_up) = connection.dup(), socket.socketpair()
    with stand_in, hung_up:
        os.dup2(stand_in.fileno(), connection.fileno(), inheritable=False)
    return ours


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="sockets", daemon=True).start()
    return loop


async def _serve(connection: socket.socket, handshake: bytes, handler: Handler) -> None:
    reader, writer = await asyncio.open_connection(sock=connection)
    writer.write(handshake)
    with closing(WebSocket(reader, writer)) as caller, suppress(OSError):  # Or a timeout.
        await handler(caller)
