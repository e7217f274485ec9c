"""Real servers on loopback, for as long as a test needs them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Self

import httpx
import psutil
import psycopg
import pytest

from shunter.node.processes import descendants, signal_all
from tests.support.service import free_port
from tests.support.waiting import until

CHROMIUM_OPTIONS = [
    f"--disable-{what}" for what in ("background-networking", "component-update", "sync", "gpu")
]
"""Options that keep Chromium from calling other hosts."""
DEBIAN_POSTGRESQL = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
in_quick_test = False
"""Whether the test that is running belongs to `make test`. See selection.py."""


def program(name: str, *more_folders: object) -> str:
    """Finds an installed program, or skips the test."""
    assert not in_quick_test, f"`make test` must not need {name}. Mark this test `full`."
    path = os.pathsep.join([*map(str, more_folders), os.environ["PATH"]])
    return shutil.which(name, path=path) or skip_outside_ci(f"{name} is not installed")


def chromium() -> str:
    """Finds Chromium. Its headless shell is preferred, since that takes far less CPU time."""
    shell = "chromium-headless-shell"
    return program(shell if shutil.which(shell) else "chromium")


def skip_outside_ci(reason: str) -> NoReturn:
    """Skips the test. In CI it fails instead, since a skip there would pass unseen."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, stop_with=signal.SIGTERM, **options):
    with Daemon(command, stop_with=stop_with, **options) as daemon:
        yield daemon.process


class Daemon:
    """A process that can be stopped or killed, and started again as it was."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        is_ready: Callable[[], bool] = lambda: True,
        stop_with: int = signal.SIGTERM,
        **options: Any,
    ) -> None:
        self.command, self.is_ready, self.stop_with = command, is_ready, stop_with
        self.options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, **self.options)
        try:
            until(self.is_ready, self.command[0])
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        self.process.send_signal(self.stop_with)
        self.process.wait(30)

    def kill(self) -> None:
        """Sends SIGKILL, and waits for its children too, which may hold its port or memory."""
        children = []
        if self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.wait()
        psutil.wait_procs(children, timeout=30)


class Redis(Daemon):
    def __init__(self, port: int | None = None) -> None:
        port = port or free_port()
        self.url = f"redis://127.0.0.1:{port}/0"
        serve = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        super().__init__(serve, is_ready=partial(accepts, port))


@contextmanager
def redis(port: int | None = None) -> Iterator[str]:
    with Redis(port) as server:
        yield server.url


class InfluxDB(Daemon):
    def __init__(self, folder: Path, **settings: object) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        settings |= {part + "_dir": folder / part for part in ("meta", "data", "data_wal")}
        settings |= {"reporting_enabled": "false", "reporting_disabled": "true"}
        settings |= {"monitor_store_enabled": "false", "bind_address": f"127.0.0.1:{free_port()}"}
        settings["http_bind_address"] = f"127.0.0.1:{self.port}"
        self.environment = {f"INFLUXDB_{k.upper()}": str(v) for k, v in settings.items()}
        serve = [program("influxd"), "run", "-config", os.devnull]
        super().__init__(serve, is_ready=self._is_ready, env=self.environment)

    def _is_ready(self) -> bool:
        ping = f"{self.url}/ping"
        return accepts(self.port) and httpx.get(ping, trust_env=False, timeout=60).is_success

    def ask(self, statement, database="shunter"):
        """Runs an InfluxQL statement, and returns its rows."""
        asked = {"db": database, "q": statement, "epoch": "s"}
        answer = httpx.post(f"{self.url}/query", params=asked, trust_env=False, timeout=60)
        [result] = answer.raise_for_status().json()["results"]
        assert "error" not in result, result
        return [row for series in result.get("series", []) for row in series.get("values", [])]


class PostgreSQL(Daemon):
    """A server on a temporary folder, which lasts until the end of the `with` block."""

    def __init__(self) -> None:
        initdb, server = (program(name, *DEBIAN_POSTGRESQL) for name in ("initdb", "postgres"))
        port = free_port()
        self.url = f"postgresql://shunter@127.0.0.1:{port}/postgres"
        self.data = tempfile.TemporaryDirectory()
        options: dict[str, Any] = {"cwd": self.data.name}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.data.name, "nobody")
            options["user"] = "nobody"
        create = [initdb, "data", "--username=shunter", "--auth=trust", "--encoding=UTF8", "-N"]
        subprocess.run([*create, "--no-locale"], check=True, capture_output=True, **options)
        serve = [server, "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        super().__init__(serve, is_ready=self._is_ready, stop_with=signal.SIGINT, **options)

    def __exit__(self, *_: object) -> None:
        with self.data:
            self.stop()

    def kill(self) -> None:
        """Kills its sessions too, which would otherwise finish their transactions."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            signal_all(descendants(self.process.pid), signal.SIGKILL)
        super().kill()

    def _is_ready(self) -> bool:
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def postgres() -> Iterator[str]:
    with PostgreSQL() as server:
        yield server.url
