"""One end of a channel: a WebSocket on one side, and the Unix socket to the other end."""

import asyncio
import os
import socket
import time
from contextlib import closing, suppress
from pathlib import Path

from django.conf import settings

from core.relay.tickets import VALID_S, Ticket
from core.sockets import READ_BYTES, WebSocket, until_one_ends
from shunter.common import home

MEETING_TIMEOUT_S = 45
SILENCE_TIMEOUT_S = 60
"""Callers send a ping every 20 s, so one that is silent for this long is gone."""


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


def _folder() -> Path:
    return home.private_folder(settings.SHUNTER_HOME / "relay")


async def relay(ticket: Ticket, caller: WebSocket) -> None:
    meeting = await asyncio.wait_for(_meet(ticket), MEETING_TIMEOUT_S)
    reader, writer = await asyncio.open_unix_connection(sock=meeting)
    with closing(writer):
        await until_one_ends(_copy_inward(caller, writer), _copy_outward(reader, caller))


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


async def _copy_inward(caller: WebSocket, other: asyncio.StreamWriter) -> None:
    async for data in caller.received(SILENCE_TIMEOUT_S):
        other.write(data)
        await other.drain()


async def _copy_outward(other: asyncio.StreamReader, caller: WebSocket) -> None:
    while (data := await other.read(READ_BYTES)) and caller.is_open:
        await caller.send(data)
