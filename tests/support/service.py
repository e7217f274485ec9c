"""A real `shunter up`, for end-to-end tests and benchmarks."""

import fcntl
import hashlib
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import httpx

from shunter.common import linux
from shunter.node.record import Record
from tests.support.waiting import until

SHUNTER = (sys.executable, "-m", "shunter")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def clean_environment() -> dict[str, str]:
    ours = ("SHUNTER_", "DATABASE_URL", "REDIS_URL", "EMAIL_URL", "INFLUXDB_", "DJANGO_", "CUDA_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


def stop_jobs(home: Path) -> None:
    """Stops the jobs in a data folder. They outlive the service, but should not outlive a test."""
    for node in home.glob("nodes/*/*"):
        for record in Record.active(node):
            record.ask_to_stop()


def migrated_database() -> Path:
    """Returns an empty, migrated SQLite file. It is cached, since migrating takes seconds."""
    root = Path(__file__).parents[2]
    inputs = [*sorted(root.glob("*/migrations/0*.py")), root / "requirements.txt"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    cached = Path(sys.prefix, f"migrated-{sqlite3.sqlite_version}-{digest[:16]}.sqlite3")
    with Path(sys.prefix, "migrated.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in several processes.
        if not cached.exists():
            with tempfile.TemporaryDirectory(dir=sys.prefix) as home:
                environment = clean_environment() | {"SHUNTER_HOME": home}
                subprocess.run([*SHUNTER, "manage", "migrate", "-v0"], env=environment, check=True)
                Path(home, "shunter.sqlite3").replace(cached)
    return cached


class Service:
    """Runs `shunter up` for the length of a `with` block, and calls its API as the admin."""

    def __init__(
        self, folder: Path, *options: str, program: Sequence[str] = SHUNTER, **environment: str
    ) -> None:
        self.folder, self.home, self.port = folder, folder / "home", free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.program, self.options = program, [f"--port={self.port}", *options]
        self.environment = clean_environment() | {"SHUNTER_HOME": str(self.home)} | environment
        self.api = httpx.Client(base_url=f"{self.url}/api/v1/", timeout=60, trust_env=False)
        self.log_file = folder / "service.log"

    def migrated(self) -> Self:
        """Starts from a migrated database, to save time in a test that is not about that."""
        if "DATABASE_URL" not in self.environment:
            self.home.mkdir(0o700)
            shutil.copy(migrated_database(), self.home / "shunter.sqlite3")
        return self

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        stop_jobs(self.home)
        self.api.close()

    @property
    def log(self) -> str:
        return self.log_file.read_text()

    @property
    def password(self) -> str:
        return str(re.findall(r"with the password (\S+)", self.log)[-1])

    def start(self) -> None:
        with self.log_file.open("a") as log:
            starts = self.log.count("is ready at")
            self.process = subprocess.Popen(
                [*self.program, "up", *self.options],
                env=self.environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                preexec_fn=partial(linux.die_with, os.getpid()),
            )

        def is_ready() -> bool:
            assert self.process.poll() is None, self.log
            return min(map(self.log.count, ["is ready at", "is a node of"])) > starts

        until(is_ready, "the service to start")
        self.api.headers["Authorization"] = f"Bearer {(self.home / 'token').read_text()}"

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(30)

    def kill(self) -> None:
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def sign_in(self, name: str, password: str) -> httpx.Client:
        browser = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        form = {"csrfmiddlewaretoken": browser.get("/login/").cookies["shunter_csrf"]}
        answer = browser.post("/login/", data=form | {"username": name, "password": password})
        assert answer.is_redirect, answer.status_code
        return browser

    def post(self, path: str, body: object = None) -> Any:
        response = self.api.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def get(self, path: str) -> Any:
        return self.api.get(path).raise_for_status().json()

    def submit(self, command: str, pool: str = "default", **fields: object) -> int:
        return int(self.post("jobs/", {"pool": pool, "command": command, **fields})["id"])

    def wait_for(self, job_id: int, *states: str) -> Any:
        def reached() -> Any:
            job = self.get(f"jobs/{job_id}/")
            assert job["state"] in ("queued", "running", "lost", *states), job
            return job if job["state"] in states else None

        return until(reached, f"job {job_id} to be {states}")

    def output(self, job_id: int) -> str:
        return self.api.get(f"jobs/{job_id}/log/").raise_for_status().text
