"""Makes HTTP requests to the API, and turns their failures into errors.

It uses the standard library, because every command would wait for httpx to load.
"""

import io
import json
import logging
import urllib.request
from collections.abc import Collection, Mapping
from http.client import HTTPException, HTTPMessage
from typing import Any

from shunter.client.address import Address
from shunter.errors import Refused, ShunterError, Unreachable

log = logging.getLogger(__name__)

RETRYABLE_STATUSES = (408, 429)


class Connection:
    def __init__(self, address: Address, timeout_s: float) -> None:
        self.address, self.url, self.timeout_s = address, address.url, timeout_s
        # No handler for redirects, which would carry the token to another address.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler({} if address.is_local else None))
        self._opener.add_handler(urllib.request.UnknownHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        if self.url.startswith("https"):
            self._opener.add_handler(urllib.request.HTTPSHandler())

    def call(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] = {}
    ) -> Any:
        """Call any route under /api/v1/ that responds in JSON, and return that."""
        content, _ = self.send(method, path, body, headers)
        try:
            return json.loads(content) if content else None
        except ValueError:
            raise self._not_shunter() from None

    def _call_expecting(
        self,
        keys: Collection[str],
        method: str,
        path: str,
        body: object = None,
        headers: Mapping[str, str] = {},
    ) -> Any:
        """Call a route whose response has these keys. Any other JSON comes from a proxy."""
        response = self.call(method, path, body, headers)
        if not (isinstance(response, dict) and all(key in response for key in keys)):
            raise self._not_shunter()
        return response

    def _get_text(self, path: str) -> tuple[bytes, HTTPMessage]:
        """Get a route that responds in plain text. A page or JSON comes from a proxy."""
        content, headers = self.send("GET", path)
        if headers.get_content_type() != "text/plain":
            raise self._not_shunter()
        return content, headers

    def _not_shunter(self) -> Unreachable:
        return Unreachable(f"{self.url} answered, but not as Shunter does.")

    def send(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] = {}
    ) -> tuple[bytes, HTTPMessage]:
        """Make one request, and return its body and headers. Raises Refused or Unreachable."""
        request = urllib.request.Request(
            f"{self.url}/api/v1/{path}", None, {**headers}, method=method
        )
        request.add_header("Authorization", f"Bearer {self.address.token}")
        if body is not None:
            # As a file, since the timeout would otherwise cover the whole of a large upload.
            request.data = io.BytesIO(encoded := json.dumps(body).encode())
            request.add_header("Content-Length", str(len(encoded)))
            request.add_header("Content-Type", "application/json")
        try:
            with self._opener.open(request, timeout=self.timeout_s) as response:
                content = response.read()
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            words = str(getattr(cause, "strerror", None) or cause).strip(". \r\n")
            raise Unreachable(f"Cannot reach {self.url}: {words}.") from error
        if response.status >= 500 or response.status in RETRYABLE_STATUSES:
            raise Unreachable(f"{self.url} answered {response.status} {response.reason}.")
        if response.status >= 300:
            raise self._refusal(response.status, content, response.headers["Location"])
        if warning := response.headers["Warning"]:
            log.warning("%s %s: %r", method, path.partition("?")[0], warning.replace("299 - ", ""))
        return content, response.headers

    def _refusal(self, status: int, content: bytes, location: str | None) -> ShunterError:
        if not (faults := _error_messages(status, content)):
            # A proxy may answer anything while the server behind it is down.
            how = f"and points to {location}" if location else "and not as Shunter does"
            return Unreachable(f"{self.url} answered {status}, {how}.")
        if status == 401:
            source = self.address.token_source
            return Refused(f"{self.url} does not accept the token {source}.", status)
        general = [faults.pop(name) for name in ("detail", "non_field_errors") if name in faults]
        message = " ".join([*general, *(f"{field}: {detail}" for field, detail in faults.items())])
        return Refused(message, status, faults)


def _error_messages(status: int, content: bytes) -> dict[str, str]:
    """Return an error response's messages by field, or none if Shunter did not write it.

    Only Shunter's 400 names fields. Its other errors have `detail` and nothing else.
    """
    try:
        body = json.loads(content)
    except ValueError:
        return {}
    if not isinstance(body, dict) or (status != 400 and body.keys() != {"detail"}):
        return {}
    return {field: _flatten(detail) for field, detail in body.items()}


def _flatten(detail: object) -> str:
    if isinstance(detail, dict | list):
        return " ".join(map(_flatten, detail.values() if isinstance(detail, dict) else detail))
    return " ".join(str(detail).split())
