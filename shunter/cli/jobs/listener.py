"""Waits for a job to change. The server says when, unless it or a proxy takes no WebSocket."""

import json
import time
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from shunter.client import Client
from shunter.common.stamps import JobStamp
from shunter.errors import Unreachable

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

CONNECT_AFTER_S = 1
"""A short job is over by then, sooner than a WebSocket would tell."""
MAX_RECONNECT_DELAY_S = 60
MAX_SILENCE_S = 30
"""It then connects anew, in case the connection has died without a word."""


class Listener:
    def __init__(self, client: Client, job_id: int) -> None:
        self._address, self._path = client.address, f"changes/jobs/{job_id}/"
        self._socket: ClientConnection | None = None
        self._connect_at = time.monotonic() + CONNECT_AFTER_S
        self._reconnect_delay_s = CONNECT_AFTER_S
        self._status: str | None = None

    def wait(self, poll_s: float) -> dict[int, int] | None:
        """Wait for a change, or without a WebSocket for `poll_s`.

        If only output has come, return its size for each attempt. None means: read the job again.
        """
        if self._socket is None and time.monotonic() < self._connect_at:
            time.sleep(poll_s)
            return None
        stamp = self._receive()
        previous, self._status = self._status, stamp["status"] if stamp else None
        return dict(stamp["output"]) if stamp and self._status == previous else None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._reconnect_delay_s = min(2 * self._reconnect_delay_s, MAX_RECONNECT_DELAY_S)
        self._socket, self._connect_at = None, time.monotonic() + self._reconnect_delay_s

    def _receive(self) -> JobStamp | None:
        # Imported only now, since every short `submit --wait` would otherwise wait for it.
        from websockets.exceptions import WebSocketException

        from shunter.channels.websocket import call

        with suppress(Unreachable, OSError, WebSocketException, ValueError):
            if self._socket is None:
                # A follower may stand still for long, as before a pager. Pings would then time out.
                url, token = self._address.url, self._address.token
                self._socket = call(url, self._path, token, ping_interval=None, max_queue=None)
                self._reconnect_delay_s = CONNECT_AFTER_S
            latest = "null"
            with suppress(TimeoutError):
                latest = self._socket.recv(MAX_SILENCE_S, decode=True)
                while True:
                    latest = self._socket.recv(0, decode=True)
            if stamp := json.loads(latest):
                return cast(JobStamp, stamp)
        self.close()
        return None
