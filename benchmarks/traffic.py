"""Open dashboards and idle nodes, which call the server as the real ones do."""

import itertools
import json
import random
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPResponse
from typing import Self

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from core.pacing import HEADER

POLL_S, QUIET_S, SPREAD_S = 2, 15, 0.5
HARDWARE = {"cpus": 64, "memory_mb": 256 << 10, "gpus": 0, "is_root": False}

Call = Callable[[HTTPConnection], float]
"""Makes one request, and returns the seconds to wait before the next."""


class Dashboard:
    """An open page, which refreshes when core/static/core/live.js would."""

    def __init__(self, path: str, session: str) -> None:
        self.path, self.html = path, b""
        self._headers = {"Cookie": f"shunter_session={session}", "HX-Request": "true"}
        self._socket: ClientConnection | None = None
        self._loaded_at = self._min_delay_s = 0.0

    def refresh(self, connection: HTTPConnection) -> float:
        if self.html:
            self._wait(connection.port)
        response, self.html = _request(connection, self.path, self._headers)
        self._loaded_at, self._min_delay_s = time.monotonic(), float(response.headers[HEADER])
        return 0

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _wait(self, port: int) -> None:
        if self._socket is None:
            [path] = re.findall(rb'data-changes="(.*?)"', self.html)
            url = f"ws://127.0.0.1:{port}{path.decode()}"
            self._socket = connect(
                url, additional_headers=self._headers, proxy=None, max_queue=None
            ).__enter__()
        try:
            with suppress(TimeoutError):
                self._socket.recv(POLL_S if b" data-unfinished" in self.html else QUIET_S)
            due_in_s = self._loaded_at + self._min_delay_s - time.monotonic()
            time.sleep(max(due_in_s, random.uniform(0, SPREAD_S)))
            with suppress(TimeoutError):
                while self._socket.recv(0):
                    pass
        except ConnectionClosed:
            self.close()


class Traffic:
    """Calls the server from a thread for each dashboard and node, while its `with` block runs.

    It uses http.client, which is cheapest, since it shares the machine with the server.
    """

    def __init__(self, port: int, dashboards: Sequence[Dashboard], tokens: Sequence[str]) -> None:
        """`tokens` has one for each node."""
        self.errors: list[Exception] = []
        self._stopping, self._dashboards = threading.Event(), dashboards
        calls: list[Call] = [each.refresh for each in dashboards]
        calls += [partial(_report, token, itertools.count(1)) for token in tokens]
        self._threads = [threading.Thread(target=self._repeat, args=(port, c)) for c in calls]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        for dashboard in self._dashboards:
            dashboard.close()
        assert not self.errors, self.errors[:3]

    def _repeat(self, port: int, call: Call) -> None:
        pause_s = random.uniform(0, 15)
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            try:
                while not self._stopping.wait(pause_s):
                    pause_s = call(connection)
            except Exception as error:
                self.errors.append(error)


def _report(token: str, sequence: "itertools.count[int]", connection: HTTPConnection) -> float:
    report = {"run": "a", "sequence": next(sequence), "now": time.time(), "hardware": HARDWARE}
    body = json.dumps(report | {"listens": True, "fault": "", "attempts": []}).encode()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    return float(
        json.loads(_request(connection, "/api/v1/node/sync/", headers, body)[1])["interval_s"]
    )


def _request(
    connection: HTTPConnection, path: str, headers: Mapping[str, str], body: bytes | None = None
) -> tuple[HTTPResponse, bytes]:
    connection.request("POST" if body else "GET", path, body, headers)
    content = (response := connection.getresponse()).read()
    assert response.status == 200, (path, response.status)
    return response, content
