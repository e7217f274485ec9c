"""The node's HTTP client.

A proxy may answer anything in the server's place. So only an answer that is recognisably Shunter's
counts as a reply or a refusal. Any other raises `Unreachable`, and the caller tries again.
"""

import json
import logging
import re
from pathlib import Path
from typing import Any, TypeVar

import httpx
import msgspec

from shunter.common import home
from shunter.common import node_protocol as protocol
from shunter.common.node_protocol import Hardware, JoinReply, JoinRequest, Reply, Report
from shunter.errors import Refused, ShunterError, Unreachable

log = logging.getLogger(__name__)
T = TypeVar("T")

TIMEOUT_S = 30.0
# Release 0.1.0 sends no version header, so its refusals to join are known by their words.
JOIN_REFUSALS_OF_0_1_0 = re.compile(
    r"This join token is for the pool |Only an admin may |\S+ has a node called "
    r'|\{"(pool|name|hardware)": [\[{]'
)


class NotJoined(Refused):
    exit_status = 3


def stored_token(node_folder: Path) -> str:
    file = node_folder / "token"
    return file.read_text().strip() if file.exists() else ""


def store_token(node_folder: Path, token: str) -> None:
    home.write(node_folder / "token", token + "\n")


class ServerClient:
    def __init__(self, url: str, node_folder: Path) -> None:
        if not url.startswith(("http://", "https://")):
            raise ShunterError(f"The server's address must start with http:// or https://: {url}")
        self.url = url.rstrip("/")
        self.node_folder = node_folder
        self._token = stored_token(node_folder)
        self._http = httpx.Client(headers={protocol.VERSION_HEADER: str(protocol.VERSION)})
        self._server_sends_version = True

    def join(self, join_token: str, pool: str, name: str, hardware: Hardware) -> None:
        body = JoinRequest(pool=pool, name=name, hardware=hardware)
        response = self._post("/api/v1/node/join/", join_token, TIMEOUT_S, json=body)
        self._token = self._parse(response, JoinReply, "join")["token"]
        store_token(self.node_folder, self._token)

    def sync(self, report: Report, timeout_s: float = TIMEOUT_S) -> Reply:
        """Send a report. The timeout is for silence, so a large reply may take longer."""
        if not self._token:
            raise NotJoined("This machine has not joined. Copy the line from the pool's page.")
        response = self._post("/api/v1/node/sync/", self._token, timeout_s, json=report)
        reply = self._parse(response, Reply, "sync")
        if reply.get("in_reply_to") not in (None, (report["run"], report["sequence"])):
            raise self._unrecognised(response, "It sent the reply to another report.")
        self._server_sends_version = protocol.VERSION_HEADER in response.headers
        return reply

    def write(self, samples: bytes) -> None:
        """Send samples. Raises unless the server has stored, or refused for good, every line."""
        response = self._post("/write?precision=s", self._token, TIMEOUT_S, content=samples)
        status, cause = response.status_code, response.headers.get("X-Influxdb-Error")
        if self._server_sends_version and protocol.VERSION_HEADER not in response.headers:
            raise self._unrecognised(response)
        if cause and status in (400, 403):
            log.warning("The server refused some samples for good: %s", cause)
        elif status != 204:
            raise Unreachable(f"{self.url} answered {status}. {cause or ''}")

    def _post(self, path: str, token: str, timeout_s: float, **body: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"}
        try:
            return self._http.post(self.url + path, timeout=timeout_s, headers=headers, **body)
        except httpx.RequestError as error:
            raise Unreachable(f"Cannot reach {self.url}: {error}.") from error

    def _parse(self, response: httpx.Response, reply_type: type[T], call: str) -> T:
        status = response.status_code
        if response.is_server_error or status in (408, 429):
            raise Unreachable(f"{self.url} answered {status}.")
        try:
            body = response.json()
            if response.is_success:
                return msgspec.convert(body, reply_type)
        except msgspec.ValidationError as error:
            raise self._unrecognised(response, f"{error}.") from None
        except (ValueError, RecursionError):
            raise self._unrecognised(response) from None
        detail = str(
            body["detail"] if isinstance(body, dict) and "detail" in body else json.dumps(body)
        )
        message = f"{self.url} refused to {call}: {detail}"
        if status == 401 and detail in (protocol.UNKNOWN_NODE_TOKEN, protocol.UNKNOWN_JOIN_TOKEN):
            raise NotJoined(message, status)
        if protocol.VERSION_HEADER in response.headers or JOIN_REFUSALS_OF_0_1_0.match(detail):
            raise Refused(message, status)
        raise self._unrecognised(response, f"It said {detail[:200]!r}.")

    def _unrecognised(self, response: httpx.Response, hint: str = "") -> Unreachable:
        if location := response.headers.get("Location"):
            hint = f"It redirects to {location[:200]!r}."
        status = response.status_code
        return Unreachable(f"{self.url} answered {status}, and not as Shunter does. {hint}".strip())
