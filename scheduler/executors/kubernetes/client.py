"""Calls to a cluster's API server, in plain JSON.

The official client reads the kubeconfig and signs in. Its models are left out, since building
them takes far longer than a call does.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import kubernetes
import urllib3

from scheduler.executors.kubernetes.formats.names import Json
from scheduler.executors.kubernetes.formats.objects import printable

TIMEOUT_S = 10
WATCH_S = 240
PAGE_SIZE = 500
WHEN_THROTTLED = urllib3.Retry(
    total=None,
    **dict.fromkeys(["connect", "read", "redirect", "other"], 0),  # type: ignore[arg-type]
    status=5,
    status_forcelist=[429],
    allowed_methods=None,
    backoff_factor=0.5,
    raise_on_status=False,
)
"""Waits as `Retry-After` says. A call that got 429 was not carried out, so any may be repeated."""


class Unreachable(Exception):
    """The cluster did not answer, or could not."""


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(printable(message))
        self.status = status


class Client:
    def __init__(self, kubeconfig: str, context: str) -> None:
        """Without a kubeconfig, this uses the account of the pod that it runs in."""
        configuration = kubernetes.client.Configuration()
        try:
            if kubeconfig:
                kubernetes.config.load_kube_config(
                    kubeconfig, context or None, configuration, persist_config=False
                )
            else:
                kubernetes.config.load_incluster_config(configuration)
        except Exception as error:  # The loader lets through whatever a malformed file causes.
            source = f"the kubeconfig {kubeconfig}" if kubeconfig else "the in-cluster account"
            why = type(error).__name__ if "yaml" in type(error).__module__ else printable(error)
            raise Unreachable(f"{source} cannot be used: {why}") from None
        configuration.retries = WHEN_THROTTLED
        configuration.connection_pool_maxsize = 64
        self._api = kubernetes.client.ApiClient(configuration)
        self._api.user_agent = "shunter"

    def get(self, path: str, **query: object) -> Json:
        return self._json("GET", path, query=query)

    def find(self, path: str) -> Json | None:
        with unless_gone():
            return self.get(path)
        return None

    def create(self, path: str, body: Json) -> Json:
        return self._json("POST", path, body)

    def patch(self, path: str, changes: Json, *, as_of: Json | None = None) -> Json:
        """Merge the changes in. With `as_of`, it is refused with 409 if the object has changed."""
        if as_of:
            version = {"resourceVersion": as_of["metadata"]["resourceVersion"]}
            changes = changes | {"metadata": changes.get("metadata", {}) | version}
        return self._json("PATCH", path, changes)

    def delete(self, path: str, uid: str) -> None:
        with unless_gone():
            options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
            self._json("DELETE", path, options)

    def pages(self, path: str, selector: str = "") -> Iterator[Json]:
        """Yield a list page by page. It is refused with 410 if that takes too long."""
        token = None
        while token != "":
            yield (page := self.get(path, labelSelector=selector, limit=PAGE_SIZE, _continue=token))
            token = page["metadata"].get("continue", "")

    def watch(self, path: str, selector: str, version: str) -> Iterator[Json]:
        """Yield the changes since a version, for some minutes. 410 says that it is too old."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_S}
        query |= {"labelSelector": selector, "resourceVersion": version}
        with self._call("GET", path, None, query, WATCH_S + TIMEOUT_S) as response:
            for event in map(json.loads, response):
                if event["type"] == "ERROR":
                    raise _refusal(event["object"].get("code", 500), event["object"])
                yield event

    def lines(self, path: str, timeout_s: float, **query: object) -> Iterator[bytes]:
        with self._call("GET", path, None, query, timeout_s) as response:
            yield from response

    def _json(
        self, method: str, path: str, body: Json | None = None, query: Json | None = None
    ) -> Json:
        with self._call(method, path, body, query or {}, TIMEOUT_S) as response:
            answer: Json = json.loads(response.read())
            return answer

    @contextmanager
    def _call(
        self, method: str, path: str, body: Json | None, query: Json, timeout_s: float
    ) -> Iterator[Any]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        given = [(name.lstrip("_"), value) for name, value in query.items() if value]
        try:
            _, url, headers, _, _ = self._api.param_serialize(
                method, path, {}, given, {"Content-Type": kind}, auth_settings=["BearerToken"]
            )
            timeouts = min(timeout_s, TIMEOUT_S), timeout_s
            response = self._api.call_api(method, url, headers, body, None, timeouts).response
            try:
                if response.status >= 300:
                    raise _refusal(response.status, _status_in(response.read()))
                yield response
            finally:
                response.close()
        except (urllib3.exceptions.HTTPError, kubernetes.client.ApiException, ValueError) as error:
            cause = getattr(error, "reason", None) or error
            # The system's own words, without the address of some object in memory.
            said = getattr(getattr(cause, "__cause__", None), "strerror", None) or printable(cause)
            raise Unreachable(f"{self._api.configuration.host} does not answer: {said}") from None


@contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.status != 404:
            raise


def _status_in(body: bytes) -> Json:
    try:
        return {"message": json.loads(body)["message"]}
    except (LookupError, TypeError, ValueError):
        return {"message": body[:200].decode(errors="replace")}


def _refusal(status: int, said: Json) -> Refused:
    return Refused(status, said.get("message") or f"it answered {status}")
