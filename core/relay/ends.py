"""One end of a channel: a WebSocket on one side, and the Unix socket to the other end."""

import asyncio
import os
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from django.conf import settings
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol

from core.relay.tickets import VALID_S, Ticket
from shunter.common import home

MAX_ENDS = 200
"""In each of the web server's processes."""
MEETING_TIMEOUT_S = 45
SILENCE_TIMEOUT_S = 60
"""Callers send a ping every 20 s, so one that is silent for this long is gone."""
READ_BYTES = 1 << 16

_running: set[Future[None]] = set()
_starting = threading.Lock()


def are_too_many() -> bool:
    return len(_running) >= MAX_ENDS


def use_up(ticket: Ticket) -> bool:
    """Mark a ticket as used. Return False if it already was."""
    for old in _folder().iterdir():
        with suppress(FileNotFoundError):
            if old.stat().st_mtime < time.time() - 2 * VALID_S:
                old.unlink()
    try:
        (_folder() / f"{ticket.channel}.{ticket.listens}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def start(connection: socket.socket, handshake: bytes, ticket: Ticket) -> None:
    with _starting:
        end = asyncio.run_coroutine_threadsafe(_relay(connection, handshake, ticket), _loop())
    _running.add(end)
    end.add_done_callback(_running.discard)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="relay", daemon=True).start()
    return loop


def _folder() -> Path:
    return home.private_folder(settings.SHUNTER_HOME / "relay")


async def _relay(connection: socket.socket, handshake: bytes, ticket: Ticket) -> None:
    caller = WebSocket(*await asyncio.open_connection(sock=connection))
    with closing(caller), suppress(OSError):  # That includes a timeout.
        caller.writer.write(handshake)
        meeting = await asyncio.wait_for(_meet(ticket), MEETING_TIMEOUT_S)
        reader, writer = await asyncio.open_unix_connection(sock=meeting)
        with closing(writer):
            inward = asyncio.create_task(caller.copy_to(writer))
            outward = asyncio.create_task(caller.copy_from(reader))
            await asyncio.wait([inward, outward], return_when=asyncio.FIRST_COMPLETED)
            inward.cancel()
            outward.cancel()
            await asyncio.gather(inward, outward, return_exceptions=True)


async def _meet(ticket: Ticket) -> socket.socket:
    """Return a socket whose other end is in the process that has the channel's other ticket."""
    loop, folder = asyncio.get_running_loop(), os.open(_folder(), os.O_PATH)
    path = f"/proc/self/fd/{folder}/{ticket.channel}"  # Its own path may be too long for a socket.
    try:
        with socket.socket(socket.AF_UNIX) as own:
            own.setblocking(False)
            if ticket.listens:
                own.bind(path)
                own.listen()
                return (await loop.sock_accept(own))[0]
            while own.connect_ex(path):
                await asyncio.sleep(0.02)
            return own.dup()
    finally:
        os.close(folder)


class WebSocket:
    """The server's side of a WebSocket whose handshake is done, as a stream of bytes."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.protocol = ServerProtocol(state=State.OPEN)

    async def copy_to(self, other: asyncio.StreamWriter) -> None:
        while self.protocol.state is State.OPEN and (data := await self._read()):
            self.protocol.receive_data(data)
            self._flush()  # Pings are answered.
            for frame in self.protocol.events_received():
                if isinstance(frame, Frame) and frame.opcode in (Opcode.BINARY, Opcode.CONT):
                    other.write(frame.data)
            await other.drain()

    async def copy_from(self, other: asyncio.StreamReader) -> None:
        while (data := await other.read(READ_BYTES)) and self.protocol.state is State.OPEN:
            self.protocol.send_binary(data)
            self._flush()
            await self.writer.drain()

    def close(self) -> None:
        if self.protocol.state is State.OPEN:
            self.protocol.send_close()
            self._flush()
        self.writer.close()

    async def _read(self) -> bytes:
        return await asyncio.wait_for(self.reader.read(READ_BYTES), SILENCE_TIMEOUT_S)

    def _flush(self) -> None:
        self.writer.writelines(self.protocol.data_to_send())
