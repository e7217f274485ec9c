import os
import uuid

import pytest

from shunter.node.attempts import Attempts
from shunter.node.hardware import Machine
from shunter.node.launcher import Launcher
from shunter.node.record import Record
from tests.support.waiting import until

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch accounts")


class LocalNode:
    def __init__(self, folder):
        self.folder, self.launcher = folder, Launcher(folder)
        self.attempts = Attempts(folder, Machine(4, 1024, ["4", "GPU-b", "6"]), self.launcher)

    def order(self, script, stop=False, **fields):
        spec = {"job": 1, "script": script, "workdir": "", "env": {}, "gpus": [], "grace_s": 30}
        spec |= {"time_limit_s": None, "account": "", "may_use_own_account": True}
        spec |= {"output_limit": 10_000} | fields
        return {"id": uuid.uuid4().hex, "stop": stop, "output_size": 0, "spec": spec}

    def start(self, script, **fields):
        order = self.order(script, **fields)
        self.attempts.apply_orders([order], [])
        return Record(self.folder / "active" / order["id"])

    def run(self, script, **fields):
        record = self.start(script, **fields)
        return until(record.ending), printed(record)


def printed(record):
    return record.output.read_text() if record.output.exists() else ""
