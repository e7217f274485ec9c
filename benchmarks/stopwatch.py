"""Times jobs by a file that they write, so that no scheduler's own account is trusted."""

import random
import shlex
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.support.service import Service
from tests.support.waiting import until

Submit = Callable[[Sequence[str]], float]
"""Submits shell commands, and returns the time just before it did."""


def to_shunter(service: Service, pool: str = "default") -> Submit:
    def submit(commands: Sequence[str]) -> float:
        began = time.time()
        service.post("jobs/", [{"pool": pool, "command": command} for command in commands])
        return began

    return submit


def until_all_have_run(submit: Submit, count: int) -> float:
    """Return the seconds from a submission until the last of its jobs has noted the time."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "times")).touch()
        began = submit([f"echo $EPOCHREALTIME >> {shlex.quote(str(file))}"] * count)
        until(lambda: file.read_text().count("\n") == count, "the jobs", timeout_s=300, every_s=0.1)
        return max(map(float, file.read_text().replace(",", ".").split())) - began


def lone_start(submit: Submit) -> float:
    time.sleep(random.uniform(0.1, 0.2))  # Out of step with every timer.
    return until_all_have_run(submit, 1)


def median_lone_start(submit: Submit, count: int = 40) -> float:
    return statistics.median(lone_start(submit) for _ in range(count))
