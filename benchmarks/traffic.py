"""Open dashboards and idle nodes, which call the server as the real ones do."""

import itertools
import json
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPResponse
from typing import Self

from core.pacing import DEFAULT_S, HEADER

HARDWARE = {"cpus": 64, "memory_mb": 256 << 10, "gpus": 0, "is_root": False}

Call = Callable[[HTTPConnection], float]
"""Makes one request, and returns the seconds to wait before the next."""


class Traffic:
    """Calls the server from a thread for each dashboard and node, while its `with` block runs.

    It uses http.client, which is cheapest, since it shares the machine with the server.
    """

    def __init__(self, port: int, pages: Sequence[tuple[str, str]], tokens: Sequence[str]) -> None:
        """`pages` has a path and a cookie for each dashboard, and `tokens` one for each node."""
        self.refreshes: list[float] = []
        self.errors: list[Exception] = []
        self._stopping = threading.Event()
        calls: list[Call] = [partial(self._refresh, path, cookie) for path, cookie in pages]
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
        assert not self.errors, self.errors[:3]

    def _repeat(self, port: int, call: Call) -> None:
        pause_s = random.uniform(0, 15)
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            try:
                while not self._stopping.wait(pause_s):
                    pause_s = call(connection)
            except Exception as error:
                self.errors.append(error)

    def _refresh(self, path: str, cookie: str, connection: HTTPConnection) -> float:
        response, _ = _request(connection, path, {"Cookie": cookie, "HX-Request": "true"})
        self.refreshes.append(time.monotonic())
        return float(response.headers.get(HEADER, DEFAULT_S))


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
