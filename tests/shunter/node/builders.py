import math
import os
import shlex
import sys
import textwrap
import uuid

import httpx
import pytest

from shunter.node.attempts import Attempts
from shunter.node.hardware import Machine
from shunter.node.launcher import Launcher
from shunter.node.record import Record
from shunter.node.settings import NodeSettings
from tests.support.waiting import until

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch accounts")


class LocalNode:
    def __init__(self, folder):
        self.folder, self.launcher = folder, Launcher(folder)
        self.restart()

    def restart(self, **settings):
        """Act as a new worker, which shares its CPUs with no other test."""
        machine = Machine(4, 1024, ["4", "GPU-b", "6"])
        settings = NodeSettings(**{"cpu_lock_dir": str(self.folder)} | settings)
        self.attempts = Attempts(self.folder, machine, self.launcher, "", settings=settings)

    def order(self, script, stop=False, **fields):
        spec = {"job": 1, "script": script, "workdir": "", "env": {}, "gpus": [], "grace_s": 30}
        spec |= {"time_limit_s": None, "account": "", "may_use_own_account": True}
        spec |= {"output_limit": 10_000} | fields
        return {"id": uuid.uuid4().hex, "stop": stop, "output_size": 0, "spec": spec}

    def apply(self, orders, reported):
        self.attempts.apply_orders(orders, reported, launch_by=math.inf)

    def start(self, script, **fields):
        order = self.order(script, **fields)
        self.apply([order], [])
        return Record(self.folder / "active" / order["id"])

    def send(self, record, **fields):
        """Apply a later order for an attempt."""
        self.apply([{"id": record.id, "stop": False, "output_size": 0, "spec": None} | fields], [])

    def run(self, script, **fields):
        record = self.start(script, **fields)
        return until(record.ending), printed(record)


def printed(record):
    return record.output.read_text() if record.output.exists() else ""


def wait_for_output(record, text, times=1):
    until(lambda: printed(record).count(text) >= times or record.ending())
    assert printed(record).count(text) >= times, (record.ending(), printed(record))


def python(code):
    return shlex.join([sys.executable, "-S", "-c", "import os, time\n" + textwrap.dedent(code)])


def with_steps(cpus=2):
    """The fields of a job that can call srun."""
    allocation = {"job": 1, "nodes": ["n1"], "rank": 0, "cpus": cpus, "gpus": 0, "runs_once": True}
    return {"allocation": allocation | {"grace_s": 0, "secret": "secret", "token": "token"}}


PROXY_ANSWERS = [
    httpx.Response(200, json={"status": "maintenance"}),
    httpx.Response(200, json={"token": "of-a-login-page", "orders": None}),
    httpx.Response(200, json=[]),
    httpx.Response(200, text="[" * 100_000),
    httpx.Response(200, text="<h1>Deploying</h1>"),
    httpx.Response(204),
    httpx.Response(302, headers={"Location": "/login"}),
    httpx.Response(400, json={"error": "bad request"}),
    httpx.Response(401, json={"detail": "Not authenticated"}),
    httpx.Response(401, json={"detail": ["a", "list"]}),
    httpx.Response(401, json=None),
    httpx.Response(403, json={"detail": "Forbidden"}, headers={"X-Influxdb-Error": "forbidden"}),
    httpx.Response(404, json="not found"),
    httpx.Response(413, text="Too large"),
    httpx.Response(502, text="Bad gateway"),
]
"""What something other than Shunter may answer at its address."""
