"""The typed client of the REST API. Its methods return the API's own JSON."""

import base64
import logging
import math
import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import count, islice
from typing import Any, Unpack, cast
from urllib.parse import quote, urlencode

from shunter.client import address
from shunter.client.connection import Connection
from shunter.client.shapes import (
    ACTIVE,
    Array,
    Attempt,
    Event,
    Job,
    JobFields,
    MaintenanceWindow,
    Me,
    Node,
    Pool,
    Preview,
    Usage,
    Why,
    is_final,
    may_be_found,
)
from shunter.errors import Refused, ShunterError, Unreachable

log = logging.getLogger(__name__)

PAGE_SIZE = 1000
MAX_POLL_INTERVAL_S = 2
RESEND_AFTER_S = (0.25, 1, 2)
# Keys that tell Shunter's responses from whatever JSON a proxy may send.
JOB_KEYS, PAGE_KEYS = ("id", "state"), ("count", "next", "results")
Filter = str | int | None


class Client(Connection):
    """A client of one server.

    Without arguments it uses SHUNTER_URL and SHUNTER_TOKEN, or else the latest login or local
    instance.
    """

    def __init__(self, url: str = "", token: str = "", *, timeout_s: float = 30) -> None:
        super().__init__(address.find(url, token), timeout_s)

    def submit(self, *, key: str = "", **fields: Unpack[JobFields]) -> Job:
        """Submit a job or an array, resending if no response comes. A `key` is submitted once."""
        headers = {"Idempotency-Key": quote(os.fsencode(key)) or os.urandom(16).hex()}
        for delay_s in RESEND_AFTER_S:
            with suppress(Unreachable):
                return cast(Job, self._call_expecting(JOB_KEYS, "POST", "jobs/", fields, headers))
            time.sleep(delay_s)
        return cast(Job, self._call_expecting(JOB_KEYS, "POST", "jobs/", fields, headers))

    def upload(self, archive: bytes, *, name: str, key: str = "") -> str:
        """Store a ZIP archive of a folder, and return the `upload` for jobs that run in it."""
        body = {"name": name, "archive": base64.b64encode(archive).decode(), "key": key}
        return str(self._call_expecting(("name", "size"), "POST", "uploads/", body)["name"])

    def preview(self, **fields: Unpack[JobFields]) -> Preview:
        """Forecast when a job would start, without submitting it."""
        keys = ("id", "state", "result")
        asked = self._call_expecting(keys, "POST", "previews/", fields)
        path = f"previews/{asked['id']}/"
        for _ in _polls(self.timeout_s):
            if (run := self._call_expecting(keys, "GET", path))["state"] not in ACTIVE:
                break
        if not run["result"]:
            raise ShunterError(f"There is no forecast: {run['error'] or 'it took too long.'}")
        reading = {key: asked[key] for key in ("request", "warnings") if key in asked}
        return cast(Preview, run["result"] | reading)

    def job(self, job_id: int) -> Job:
        return self._job("GET", job_id)

    def jobs(self, *, limit: int | None = None, **filters: Filter) -> Iterator[Job]:
        """Iterate over the jobs that match the API's filters, through all pages."""
        return self._list("jobs/", limit, filters)

    def count(self, **filters: Filter) -> int:
        """Count the jobs that match the API's filters."""
        return self._count("jobs/", filters)

    def events(self, *, limit: int | None = None, **filters: Filter) -> Iterator[Event]:
        """Iterate over events, oldest first. Filters: `job`, `node`, `pool`, `kind`, `since`."""
        return self._list("events/", limit, filters)

    def count_events(self, **filters: Filter) -> int:
        return self._count("events/", filters)

    def usage(self, **filters: Filter) -> Usage:
        """Report hours held and used. Filters: `since`, `until`, `tz`, `pool`, `group_by`."""
        path = f"usage/?{_query(filters)}"
        return cast(Usage, self._call_expecting(("total", "results"), "GET", path))

    def change(self, job_id: int, **fields: Unpack[JobFields]) -> Job:
        """Change a queued job, or a running job's time limit."""
        return self._job("PATCH", job_id, body=fields)

    def cancel(self, job_id: int) -> Job:
        return self._job("POST", job_id, "cancel/")

    def hold(self, job_id: int) -> Job:
        return self._job("POST", job_id, "hold/")

    def release(self, job_id: int) -> Job:
        return self._job("POST", job_id, "release/")

    def resubmit(self, job_id: int, *, advised: bool = False, dependants: bool = False) -> Job:
        """Submit a job again. With `dependants`, the jobs that wait for it wait for the new one."""
        body = {"advised": advised} | ({"dependants": True} if dependants else {})
        return self._job("POST", job_id, "resubmit/", body)

    def cancel_all(self, **filters: Filter) -> int:
        """Cancel at once the jobs that match, and return how many they were."""
        return self._act_on_all("cancel", filters)

    def hold_all(self, **filters: Filter) -> int:
        return self._act_on_all("hold", filters)

    def release_all(self, **filters: Filter) -> int:
        return self._act_on_all("release", filters)

    def requeue(self, job_id: int) -> Job:
        """Stop a running job, and queue it for another try."""
        return self._job("POST", job_id, "requeue/")

    def signal(self, job_id: int, signal: int | str, to: str = "all") -> Job:
        """Signal a running job's `script`, the tasks of its `steps`, or `all` its processes."""
        return self._job("POST", job_id, "signal/", {"signal": str(signal), "to": to})

    def open_channel(self, job_id: int, to: str, *, port: int | None = None, node: str = "") -> str:
        """Have a node of a running job call the relay. Returns the ticket to meet it with."""
        body = {
            key: value for key, value in {"to": to, "port": port, "node": node}.items() if value
        }
        opened = self._one("job", ["ticket"], "POST", job_id, "channels/", body)
        return cast(dict[str, str], opened)["ticket"]

    def renew(self, job_id: int) -> Job:
        """Renew a lease, granted or still waiting."""
        return self._job("POST", job_id, "renew/")

    def finish(self, job_id: int, exit_code: int = 0) -> Job:
        """Give a lease back."""
        return self._job("POST", job_id, "finish/", {"exit_code": exit_code})

    def wait(self, job_id: int, timeout_s: float = math.inf) -> Job:
        """Return the job once its ending is final, through any outage. Raises TimeoutError."""
        was_lost = False
        for _ in _polls(timeout_s):
            with suppress(Unreachable):
                if is_final(job := self.job(job_id)):
                    return job
                if may_be_found(job) and not was_lost:
                    log.warning("Job %s is lost for now, and may yet be found.", job_id)
                was_lost = may_be_found(job)
        raise TimeoutError(f"Job {job_id} has not ended after {timeout_s} s.")

    def why(self, job_id: int, patience_s: float = 6) -> Why:
        """Explain why a job waits. `suggestions` is None if they take over `patience_s`."""
        for _ in _polls(patience_s):
            why = cast(Why, self._one("job", ["suggestions"], "GET", job_id, "why/"))
            if why["suggestions"] is not None:
                break
        return why

    def blockers(self, job_id: int, limit: int | None = None) -> Iterator[Job]:
        return self._list(f"jobs/{job_id}/blockers/", limit)

    def attempts(self, job_id: int) -> Iterator[Attempt]:
        return self._list(f"jobs/{job_id}/attempts/")

    def log(self, job_id: int) -> bytes:
        return self._get_text(f"jobs/{job_id}/log/")[0]

    def log_from(self, job_id: int, attempt_id: int, offset: int) -> tuple[bytes, int]:
        """Return one attempt's output from this offset on, and the offset to ask for next."""
        path = f"jobs/{job_id}/log/?attempt={attempt_id}&offset={offset}"
        output, headers = self._get_text(path)
        return output, int(headers.get("Shunter-Output-Size", offset + len(output)))

    def profile(self, job_id: int) -> dict[str, Any]:
        return dict(self._call_expecting(["steps"], "GET", f"jobs/{job_id}/profile/"))

    def array(self, array_id: int) -> Array:
        return cast(Array, self._one("array", ["states"], "GET", array_id))

    def cancel_array(self, array_id: int) -> Array:
        return cast(Array, self._one("array", ["states"], "POST", array_id, "cancel/"))

    def hold_array(self, array_id: int) -> Array:
        return cast(Array, self._one("array", ["states"], "POST", array_id, "hold/"))

    def release_array(self, array_id: int) -> Array:
        return cast(Array, self._one("array", ["states"], "POST", array_id, "release/"))

    def resubmit_array(self, array_id: int) -> Array:
        """Run again those of its jobs that did not succeed."""
        return cast(Array, self._one("array", ["states"], "POST", array_id, "resubmit/"))

    def pool(self, name: str) -> Pool:
        return cast(Pool, self._one("pool", ["executor"], "GET", quote(name, safe="")))

    def pools(self) -> Iterator[Pool]:
        return self._list("pools/")

    def nodes(self, **filters: Filter) -> Iterator[Node]:
        return self._list("nodes/", None, filters)

    def node(self, node_id: int) -> Node:
        return self._node("GET", node_id)

    def drain(self, node_id: int, reason: str = "") -> Node:
        """Give a node no more jobs. Those that it has run on."""
        return self._node("POST", node_id, "drain/", {"reason": reason} if reason else None)

    def resume(self, node_id: int) -> Node:
        return self._node("POST", node_id, "resume/")

    def report_ready(self, node_id: int) -> Node:
        """End a rig's reset early."""
        return self._node("POST", node_id, "ready/")

    def report_broken(self, job_id: int, reason: str, nodes: Collection[str] = ()) -> Job:
        """Drain rigs that a lease holds, or has just held. With one rig, it need not be named."""
        return self._job("POST", job_id, "broken/", {"reason": reason, "nodes": list(nodes)})

    def maintenance_windows(self, **filters: Filter) -> Iterator[MaintenanceWindow]:
        return self._list("maintenance-windows/", None, filters)

    def announce_maintenance(
        self,
        pool: str,
        starts_at: str,
        ends_at: str,
        reason: str,
        *,
        nodes: str = "",
        stop_jobs: bool = False,
    ) -> MaintenanceWindow:
        """Keep a pool, or a hostlist of its nodes, free between two times in ISO 8601."""
        body = {"pool": pool, "starts_at": starts_at, "ends_at": ends_at, "reason": reason}
        chosen = {"nodes": nodes, "stop_jobs": stop_jobs}
        made = self._call_expecting(["ends_at"], "POST", "maintenance-windows/", body | chosen)
        return cast(MaintenanceWindow, made)

    def end_maintenance(self, window_id: int) -> None:
        """Call a window off, or end it now if it has begun."""
        self.call("DELETE", f"maintenance-windows/{window_id}/")

    def me(self) -> Me:
        """Say whose token this client has."""
        return cast(Me, self._call_expecting(["username"], "GET", "me/"))

    def _job(self, method: str, job_id: int, action: str = "", body: object = None) -> Job:
        return cast(Job, self._one("job", JOB_KEYS, method, job_id, action, body))

    def _node(self, method: str, node_id: int, action: str = "", body: object = None) -> Node:
        return cast(Node, self._one("node", ["drained"], method, node_id, action, body))

    def _one(
        self,
        noun: str,
        expected_keys: Collection[str],
        method: str,
        key: int | str,
        action: str = "",
        body: object = None,
    ) -> object:
        try:
            return self._call_expecting(expected_keys, method, f"{noun}s/{key}/{action}", body)
        except Refused as refusal:
            if refusal.status == 404:
                raise Refused(f"There is no {noun} {key}.", 404) from None
            raise

    def _act_on_all(self, action: str, filters: dict[str, Filter]) -> int:
        given = {name: value for name, value in filters.items() if value is not None}
        return int(self._call_expecting(["count"], "POST", f"jobs/{action}/", given)["count"])

    def _count(self, path: str, filters: dict[str, Filter]) -> int:
        first_page = f"{path}?{_query(filters | {'page_size': 1})}"
        return int(self._call_expecting(PAGE_KEYS, "GET", first_page)["count"])

    def _list(
        self, path: str, limit: int | None = None, filters: Mapping[str, Filter] = {}
    ) -> Iterator[Any]:
        query = {**filters, "page_size": min(limit or PAGE_SIZE, PAGE_SIZE)}
        return islice(self._pages(path, query), limit)

    def _pages(self, path: str, query: dict[str, Filter]) -> Iterator[Any]:
        for number in count(1):  # Not by `next`, which behind a proxy may name another address.
            try:
                url = f"{path}?{_query(query | {'page': number})}"
                page = self._call_expecting(PAGE_KEYS, "GET", url)
            except Refused as refusal:
                if query["page_size"] and "page_size" in refusal.faults:  # Over the limit.
                    yield from self._pages(path, query | {"page_size": None})
                elif number == 1 or refusal.status != 404:  # The list may have shrunk.
                    raise
                return
            yield from page["results"]
            if not page["next"]:
                return


def _polls(timeout_s: float) -> Iterator[None]:
    """Yield at once, and then at growing intervals until the timeout."""
    deadline, delay_s = time.monotonic() + timeout_s, 0.05
    yield
    while (left_s := deadline - time.monotonic()) > 0:
        time.sleep(min(delay_s := min(delay_s * 1.3, MAX_POLL_INTERVAL_S), left_s))
        yield


def _query(filters: Mapping[str, Filter]) -> str:
    return urlencode({k: v for k, v in filters.items() if v is not None}, errors="replace")
