"""The node's line to the server."""

import json
import logging
from pathlib import Path
from typing import Any

import httpx

from shunter.common import home
from shunter.common.node_protocol import Hardware, Reply, Report
from shunter.errors import ShunterError

log = logging.getLogger(__name__)


class Unreachable(ShunterError):
    """Worth trying again."""


class Refused(ShunterError):
    pass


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
        self.timeout_s = 30
        self._http = httpx.Client()

    def join(self, join_token: str, pool: str, name: str, hardware: Hardware) -> None:
        body = {"pool": pool, "name": name, "hardware": hardware}
        self._token = self._post("join", join_token, body)["token"]
        store_token(self.node_folder, self._token)

    def sync(self, report: Report) -> Reply:
        if not self._token:
            raise NotJoined("This machine has not joined. Copy the line from the pool's page.")
        reply: Reply = self._post("sync", self._token, report)
        return reply

    def write(self, samples: bytes) -> None:
        """Raises unless the server has had its last word on every line."""
        response = self._send("/write?precision=s", self._token, content=samples)
        if response.is_success:
            return
        # A proxy's refusal has no such header, and may pass.
        cause = response.headers.get("X-Influxdb-Error")
        if not cause or response.status_code not in (400, 403):
            raise Unreachable(f"{self.url} answered {response.status_code}. {cause or ''}")
        log.warning("The server refused some samples for good: %s", cause)

    def _send(self, path: str, token: str, **body: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"}
        try:
            return self._http.post(self.url + path, timeout=self.timeout_s, headers=headers, **body)
        except httpx.RequestError as error:
            raise Unreachable(f"Cannot reach {self.url}: {error}") from error

    def _post(self, call: str, token: str, body: object) -> Any:
        response = self._send(f"/api/v1/node/{call}/", token, json=body)
        if response.is_server_error or response.status_code in (408, 429):
            raise Unreachable(f"{self.url} answered {response.status_code}.")
        try:
            answer = response.json()
        except ValueError:
            status = response.status_code
            raise Refused(f"{self.url} answered {status}, and not as Shunter does.") from None
        if response.is_success:
            return answer
        refusal = NotJoined if response.status_code == 401 else Refused
        raise refusal(f"{self.url} refused to {call}: {answer.get('detail') or json.dumps(answer)}")
