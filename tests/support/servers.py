"""Real servers on loopback, for as long as a test needs them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.support.service import free_port
from tests.support.waiting import until

QUIET = [
    f"--disable-{what}" for what in ("background-networking", "component-update", "sync", "gpu")
]
"""Chromium's options."""


def program(name: str, *more_folders: object) -> str:
    """A missing program skips the test, except in CI, where a skip would pass unseen."""
    path = os.pathsep.join([*map(str, more_folders), os.environ["PATH"]])
    if found := shutil.which(name, path=path):
        return found
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up(f"{name} is not installed")


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, stop_with=signal.SIGTERM, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, **quiet | options)
    try:
        yield process
    finally:
        process.send_signal(stop_with)
        process.wait(30)


@contextmanager
def redis(port=None):
    port = port or free_port()
    with running(
        [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    ):
        until(lambda: accepts(port), "Redis")
        yield f"redis://127.0.0.1:{port}/0"


class InfluxDB:
    """Can be stopped and started again on the same port and data."""

    def __init__(self, folder, **settings):
        self.port, self.stack = free_port(), ExitStack()
        self.url = f"http://127.0.0.1:{self.port}"
        settings |= {part + "_dir": folder / part for part in ("meta", "data", "data_wal")}
        settings |= {"reporting_enabled": "false", "reporting_disabled": "true"}
        settings |= {"monitor_store_enabled": "false", "bind_address": f"127.0.0.1:{free_port()}"}
        settings["http_bind_address"] = f"127.0.0.1:{self.port}"
        self.environment = {f"INFLUXDB_{k.upper()}": str(v) for k, v in settings.items()}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [program("influxd"), "run", "-config", os.devnull]
        self.stack.enter_context(running(command, env=self.environment))
        until(lambda: accepts(self.port), "InfluxDB")
        httpx.get(f"{self.url}/ping", trust_env=False, timeout=60).raise_for_status()

    def stop(self):
        self.stack.close()

    def ask(self, statement, database="shunter"):
        """The rows of the answer."""
        asked = {"db": database, "q": statement, "epoch": "s"}
        answer = httpx.post(f"{self.url}/query", params=asked, trust_env=False, timeout=60)
        [result] = answer.raise_for_status().json()["results"]
        assert "error" not in result, result
        return [row for series in result.get("series", []) for row in series.get("values", [])]


@contextmanager
def postgres():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb, server, port = program("initdb", *debian), program("postgres", *debian), free_port()
    url = f"postgresql://shunter@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        create = [initdb, "data", "--username=shunter", "--auth=trust", "--encoding=UTF8", "-N"]
        subprocess.run([*create, "--no-locale"], check=True, capture_output=True, **options)
        serve = [server, "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with running(serve, stop_with=signal.SIGINT, **options):
            until(lambda: _answers(url), "PostgreSQL")
            yield url


def _answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True
