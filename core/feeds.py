"""Tells pages and clients that something has changed, so that they need not keep asking.

What can be watched has a stamp: a few columns that change whenever it does. Each web process reads
all its listeners' stamps in one query, so writers need not announce anything, and none can forget.
"""

import asyncio
import json
import logging
from collections.abc import Callable, Collection, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, TypeVar

from django.db import Error, connection
from django.http import HttpRequest, HttpResponse

from core import sockets

log = logging.getLogger(__name__)

READ_EVERY_S = 0.2
LIFETIME_S = 240
"""A listener then connects again, which checks its token anew."""

Key = TypeVar("Key", bound=Hashable)

_listeners = sockets.Sockets(limit=250)
_reader = ThreadPoolExecutor(1, "feeds")


class Feed(Generic[Key]):
    """Sends each listener its stamp as JSON: at first, and then whenever that changes."""

    def __init__(self, read_stamps: Callable[[Collection[Key]], Mapping[Key, object]]) -> None:
        self._read_stamps = read_stamps
        self._keys: dict[sockets.WebSocket, Key] = {}
        self._reading: asyncio.Task[dict[Key, str]] | None = None

    def serve(self, request: HttpRequest, key: Key) -> HttpResponse:
        # A browser sends its cookies with any site's WebSocket.
        if (origin := request.headers.get("Origin")) and not _is_ours(origin, request):
            return sockets.refusal(403, "Only Shunter's own pages may listen.")
        return _listeners.check(request) or _listeners.serve(request, partial(self._attend, key))

    async def _attend(self, key: Key, listener: sockets.WebSocket) -> None:
        self._keys[listener] = key
        try:
            telling, lifetime = self._tell(key, listener), asyncio.sleep(LIFETIME_S)
            await sockets.until_one_ends(telling, _leaving(listener), lifetime)
        finally:
            del self._keys[listener]

    async def _tell(self, key: Key, listener: sockets.WebSocket) -> None:
        told = None
        while True:
            if self._reading is None or self._reading.done():
                self._reading = asyncio.create_task(self._read_soon())
            # A reading that began before this listener came lacks its key.
            stamp = (await asyncio.shield(self._reading)).get(key)
            if stamp and stamp != told:
                await listener.send(told := stamp)

    async def _read_soon(self) -> dict[Key, str]:
        await asyncio.sleep(READ_EVERY_S)
        keys = set(self._keys.values())
        return await asyncio.get_running_loop().run_in_executor(_reader, self._read, keys)

    def _read(self, keys: Collection[Key]) -> dict[Key, str]:
        """Return the stamps as text. An error here hangs up on the listeners, which then poll."""
        try:
            found = self._read_stamps(keys)
        except Error as error:
            log.warning("Cannot look for changes: %s", error)
            connection.close()
            raise
        return {key: json.dumps(found.get(key)) for key in keys}


def _is_ours(origin: str, request: HttpRequest) -> bool:
    return origin.partition("://")[2] == request.get_host()


async def _leaving(listener: sockets.WebSocket) -> None:
    async for _ in listener.received():
        pass
