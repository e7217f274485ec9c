"""How the server and its nodes set up Celery, and the folder that stands in for Redis."""

import json
import math
import os
import secrets
import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from queue import Empty
from typing import Any, cast
from urllib.parse import parse_qsl, urlencode, urlsplit

from kombu import Connection
from kombu.transport import virtual

from shunter.common import wake_fifo

WAKE_NODE = "node.wake"
MAX_WAIT_S = 2
TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def celery_options(broker: str | Path) -> dict[str, Any]:
    """Build Celery's settings for a broker, which is a Redis URL or a folder."""
    options: dict[str, Any] = {
        # A message is only a wake-up, and a timer makes up for any that is lost.
        "task_ignore_result": True,
        "task_publish_retry": False,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "worker_enable_remote_control": False,
        "worker_hijack_root_logger": False,
        "worker_redirect_stdouts": False,
        "accept_content": ["json"],
    }
    if isinstance(broker, Path):
        url = "folder://localhost"
        options["broker_transport"] = f"{__name__}:FolderTransport"
        transport: dict[str, Any] = {"folder": str(broker), "polling_interval": 0.1}
    else:
        address, _, query = broker.partition("?")
        parameters = dict(parse_qsl(query))
        transport = {"socket_connect_timeout": 1, "socket_timeout": 5}
        if "visibility_timeout" in parameters:
            transport["visibility_timeout"] = int(parameters.pop("visibility_timeout"))
        if _uses_tls(broker):
            parameters.setdefault("ssl_cert_reqs", "required")  # kombu's default checks nothing.
        url = f"{address}?{urlencode(parameters)}".removesuffix("?")
    # Unlike `broker_url` alone, these do not give way to another project's CELERY_BROKER_URL.
    urls = dict.fromkeys(["broker_url", "broker_read_url", "broker_write_url"], url)
    return options | urls | {"broker_transport_options": transport}


def certificate_fault(broker: str | Path) -> str:
    """Connect once, and say what to do if Redis's certificate cannot be accepted.

    Celery would take that for an outage and retry for ever. A real outage is no fault here.
    """
    if not _uses_tls(broker):
        return ""
    options = celery_options(broker)
    try:
        connection = Connection(
            options["broker_url"], transport_options=options["broker_transport_options"]
        )
    except KeyError:
        return "In REDIS_URL, ssl_cert_reqs must be required or none."
    for name, file in parse_qsl(urlsplit(str(broker)).query):
        if name in TLS_FILES and not os.access(file, os.R_OK):
            return f"Cannot read {file}, which REDIS_URL names as {name}."
    try:
        with connection:
            connection.connect()
    except Exception as error:
        if refusal := _certificate_error(error):
            return (
                f"Redis's certificate is not accepted: {refusal.verify_message.rstrip('.')}. "
                "Add ?ssl_ca_certs=FILE to REDIS_URL to trust its issuer, "
                "or ?ssl_cert_reqs=none to connect without the check."
            )
    return ""


def _uses_tls(broker: str | Path) -> bool:
    return str(broker).lower().startswith("rediss://")


def _certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    if error is None or isinstance(error, ssl.SSLCertVerificationError):
        return error
    return _certificate_error(error.__cause__ or error.__context__)


class FolderChannel(virtual.Channel):
    """A folder per queue, and a file per message.

    kombu's own filesystem transport shows a file before it is written, which kills the worker that
    reads it. Here a message appears by rename, and belongs to whoever manages to unlink it.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.consumed: set[Path] = set()

    def basic_consume(self, queue: str, *args: Any, **kwargs: Any) -> Any:
        self.consumed.add(self._folder(queue))
        return super().basic_consume(queue, *args, **kwargs)

    def _folder(self, queue: str) -> Path:
        client: Any = self.connection.client
        return Path(client.transport_options["folder"], queue)

    def _messages(self, queue: str) -> list[Path]:
        try:
            return sorted(path for path in self._folder(queue).iterdir() if path.suffix == ".json")
        except FileNotFoundError:
            return []

    def _put(self, queue: str, message: dict[str, Any], **kwargs: Any) -> None:
        draft = self._folder(queue) / f"{time.time_ns():020}-{secrets.token_hex(4)}.draft"
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(json.dumps(message))
            draft.rename(draft.with_suffix(".json"))
        finally:
            draft.unlink(missing_ok=True)  # A full disk would leave one for each message.
        wake_fifo.wake(draft.parent)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for path in self._messages(queue):
            try:
                content = path.read_bytes()
                path.unlink()
                return json.loads(content)
            except (FileNotFoundError, ValueError):
                continue  # Another worker claimed it, or a power cut left it empty.
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._messages(queue))

    def _purge(self, queue: str) -> int:
        messages = self._messages(queue)
        for path in messages:
            path.unlink(missing_ok=True)
        return len(messages)


class FolderTransport(virtual.Transport):
    Channel = FolderChannel
    driver_type = driver_name = "folder"

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        """Deliver one message. It sleeps until a sender wakes it, where kombu would poll."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            with ExitStack() as stack:
                try:
                    # Opened before looking, or a message that came in between would wake nobody.
                    first, *others = (stack.enter_context(closing(f)) for f in self._wake_fifos())
                except (OSError, ValueError):  # The disk is full, or nothing is consumed yet.
                    return super().drain_events(connection, timeout)
                with suppress(TimeoutError):
                    return super().drain_events(connection, timeout=0)
                if (left_s := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                first.wait(min(left_s, MAX_WAIT_S), *others)

    def _wake_fifos(self) -> Iterator[wake_fifo.WakeFifo]:
        channels = cast(list[FolderChannel], self.channels)
        for folder in {folder for channel in channels for folder in channel.consumed}:
            folder.mkdir(parents=True, exist_ok=True)
            yield wake_fifo.WakeFifo(folder)
