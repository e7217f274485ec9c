"""Calls to an InfluxDB server, of any version from 1.6."""

import atexit
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx
from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.client.write.point import Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException
from urllib3.exceptions import HTTPError

from profiling.stores.base import Unavailable

TIMEOUT_S = 10
CONNECT_TIMEOUT_S = 3
POINTS_REFUSED_STATUSES = (400, 422)
NOT_SPACE = re.compile(r"\S")


class NoDatabase(Unavailable):
    """InfluxDB 1.x has no such database, so nothing has been written to it."""


class InfluxServer:
    def __init__(self, url: str, token: str = "", org: str = "") -> None:
        parts = urlsplit(url)
        prefix, _, database = parts.path.rstrip("/").rpartition("/")
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{prefix}"
        self.database = unquote(database) or "shunter"
        login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        self._http = httpx.Client(
            base_url=self.address,
            auth=None if token else login,
            headers={"Authorization": f"Token {token}"} if token else {},
            timeout=httpx.Timeout(TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
        )
        self._has_login = bool(login and not token)
        self._v2 = InfluxDBClient(
            self.address,
            token=token or ":",  # The client needs one. To 1.8, this is an empty login.
            org=org or "-",
            timeout=(CONNECT_TIMEOUT_S * 1000, TIMEOUT_S * 1000),
        ).write_api(SYNCHRONOUS)  # The default one batches, and only logs its failures.
        atexit.register(delattr, self, "_v2")  # Left to interpreter shutdown, it prints tracebacks.
        self._version: tuple[int, ...] = ()
        self._hung_at: float | None = None

    @property
    def version(self) -> tuple[int, ...]:
        self._version = self._version or self._fetch_version()
        return self._version

    def _fetch_version(self) -> tuple[int, ...]:
        """Ask the server for its version. InfluxDB Cloud gives no number, and counts as 2."""
        with self._circuit_breaker():
            response = self._http.get("/ping")
        if (named := response.headers.get("X-Influxdb-Version")) is None and response.is_error:
            raise self._failure(response.status_code, response.text)
        numbers = re.match(r"v?(\d+)\.(\d+)", named or "")
        return tuple(map(int, numbers.groups())) if numbers else (2,)

    def write(self, points: Sequence[Point]) -> str:
        """Write points, and return the reason if some were refused."""
        # The client sends a login as a token, in which InfluxDB allows no space.
        write = self._write_v2 if self.version >= (1, 8) and not self._has_login else self._write
        with self._circuit_breaker():
            status, body = write(points)
        if status in POINTS_REFUSED_STATUSES:
            return f"InfluxDB refused them: {_message(body)}"
        if status >= 300:
            raise self._failure(status, body)
        return ""

    def query(self, statement: str) -> Iterator[dict[str, Any]]:
        """Yield each series of the result. It is read in chunks, which no row limit cuts short."""
        params = {"q": statement, "db": self.database, "epoch": "s", "chunked": "true"}
        method = "GET" if statement.startswith(("SELECT", "SHOW")) else "POST"
        with (
            self._circuit_breaker(),
            self._http.stream(method, "/query", params=params) as response,
        ):
            if not response.is_success:
                raise self._failure(response.status_code, response.read().decode(errors="replace"))
            for chunk in _json_values(response.read().decode(errors="replace")):
                for result in chunk.get("results", [chunk]):
                    if "error" in result:  # A failed statement still answers 200.
                        raise self._failure(response.status_code, json.dumps(result))
                    yield from result.get("series", [])

    def _write(self, points: Sequence[Point]) -> tuple[int, str]:
        body = "\n".join(point.to_line_protocol() for point in points)
        where = {"db": self.database, "precision": "s"}
        response = self._http.post("/write", params=where, content=body)
        return response.status_code, response.text

    def _write_v2(self, points: Sequence[Point]) -> tuple[int, str]:
        try:
            self._v2.write(self.database, record=points, write_precision="s")
        except ApiException as error:
            body = error.body or error.reason or ""
            text = body if isinstance(body, str) else body.decode(errors="replace")
            return error.status or 500, text
        return 204, ""

    @contextmanager
    def _circuit_breaker(self) -> Iterator[None]:
        """Turn failures into `Unavailable`, and fail at once while the server hangs.

        One caller at a time tries such a server again, or it would hold every web thread.
        """
        began = time.monotonic()
        silent = Unavailable(f"InfluxDB at {self.address} does not answer.")
        if self._hung_at is not None:
            if began - self._hung_at < TIMEOUT_S:
                raise silent
            self._hung_at = began
        try:
            yield
            self._hung_at = None
        except (httpx.HTTPError, HTTPError) as error:
            self._version = ()  # It may come back upgraded.
            has_hung = time.monotonic() - began >= min(CONNECT_TIMEOUT_S, TIMEOUT_S)
            self._hung_at = time.monotonic() if has_hung else None
            raise silent from error
        except json.JSONDecodeError as error:
            raise Unavailable(f"{self.address} does not answer as InfluxDB does.") from error

    def _failure(self, status: int, body: str) -> Unavailable:
        text = f"InfluxDB at {self.address} answered {status}: {_message(body)}"
        if "database not found" not in body:
            return Unavailable(text)
        if self.version < (2,):
            return NoDatabase(text)
        # 2.x says this of a bucket that is full of samples, if no database name is mapped to it.
        remedy = f"influx v1 dbrp create --db {self.database} --rp autogen --default --bucket-id ID"
        return Unavailable(f"{text}. On 2.x, map that name to the bucket: {remedy}.")


def _json_values(text: str) -> Iterator[Any]:
    """Yield the JSON values that follow each other in a text. InfluxDB 3 puts nothing between."""
    decoder, end = json.JSONDecoder(), 0
    while start := NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _message(body: str) -> str:
    try:
        answer = json.loads(body)
        return str(answer.get("message") or answer["error"])[:500]
    except (ValueError, KeyError, AttributeError):
        return " ".join(body.split())[:200]
