"""Runs the commands of either the release or today's code."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support import servers
from tests.support.revisions import ROOT
from tests.support.service import clean_environment, stop_jobs
from tests.support.waiting import until


def run(installation, environment, *arguments, status=0):
    """Returns what the command printed."""
    command = [*installation.shunter, *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def assert_runs_code_of(release, process):
    """Checks a process by the Python, the path and the folder that it started with."""
    process = psutil.Process(process)
    path = [Path(each) for each in process.environ().get("PYTHONPATH", "").split(os.pathsep)]
    assert process.cmdline()[0] == str(release.python)
    assert ROOT not in [*path, Path(process.cwd())]


@contextmanager
def without_scheduling(installation, service, *more_roles):
    """Serves the service's data with no scheduler and no node, so that no job changes."""
    command = [*installation.shunter, "serve", "web", *more_roles, f"--port={service.port}"]
    with (
        service.log_file.open("a") as log,
        servers.running(command, env=service.environment, cwd="/", stderr=log) as process,
    ):
        until(lambda: process.poll() is not None or servers.accepts(service.port), "the server")
        assert process.poll() is None, service.log
        yield


@contextmanager
def old_worker(release, service, pool, *options):
    """The release's `shunter worker`, as the only node of a new pool."""
    service.post("pools/", {"name": pool})
    home = service.folder / f"{pool}-home"
    environment = clean_environment() | {
        "SHUNTER_HOME": str(home),
        "SHUNTER_URL": service.url,
        "SHUNTER_JOIN_TOKEN": service.post(f"pools/{pool}/join-token/")["token"],
        "no_proxy": "*",
    }
    command = [*release.shunter, "worker", f"--pool={pool}", "--node=far", "--cpus=2", *options]
    try:
        with (
            service.log_file.open("a") as log,
            servers.running(command, env=environment, cwd="/", stderr=log) as process,
        ):
            until(lambda: service.get(f"nodes/?pool={pool}&state=up")["count"], "the node to join")
            assert_runs_code_of(release, process.pid)
            yield process
    finally:
        stop_jobs(home)
