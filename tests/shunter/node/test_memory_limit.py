"""The memory limit under faults. Each test runs a real supervisor with one function broken."""

import shlex
import subprocess
import sys

import pytest

from shunter.node.record import Record

HOLD_200_MB = shlex.join(
    [sys.executable, "-c", "import time; x = b'x' * 2**20 * 200; time.sleep(8)"]
)
SUPERVISE = """
import itertools, pathlib, pkgutil, sys
from shunter.node import record, supervisor

folder, target, times = sys.argv[1:]
owner, _, name = target.rpartition(".")
owner, calls = pkgutil.resolve_name(f"shunter.node.{owner}"), itertools.count()

def broken(*args, real=getattr(owner, name), **kwargs):
    if next(calls) < float(times):
        raise RuntimeError("planted fault")
    return real(*args, **kwargs)

setattr(owner, name, broken)
supervisor.Supervisor(record.Record(pathlib.Path(folder))).run()
"""


def run_with_fault(node, target, script, times="inf", **fields):
    spec = node.order(script, profile_interval_s=1, **fields)["spec"]
    record = Record.create(node.folder, "a", spec)
    command = [sys.executable, "-c", SUPERVISE, record.folder, target, times]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert log.count("RuntimeError: planted fault") == 1
    return record.ending()


@pytest.mark.parametrize(
    "target",
    ["accounting.TaskAccounting.update", "metrics.TaskMetrics.update", "gpus.GpuReader.__init__"],
)
def test_a_fault_in_sampling_does_not_lift_the_limit(node, target):
    assert run_with_fault(node, target, HOLD_200_MB, memory_mb=50)["outcome"] == "out_of_memory"


@pytest.mark.parametrize("target", ["procfs.descendants", "pss.PssEstimator.estimate"])
def test_a_job_whose_limit_can_never_be_checked_is_stopped_and_says_why(node, target):
    ending = run_with_fault(node, target, "sleep 15", memory_mb=50)
    assert ending["outcome"] == "failed"
    assert "memory limit could not be checked: RuntimeError: planted fault" in ending["detail"]


def test_a_passing_fault_in_the_limit_spares_the_job_and_is_in_its_detail(node):
    ending = run_with_fault(node, "procfs.descendants", "sleep 1", times="1", memory_mb=50)
    assert ending["outcome"] == "succeeded"
    assert "memory limit could not always be checked: RuntimeError" in ending["detail"]


def test_a_job_without_a_limit_is_not_affected_by_a_fault_in_measuring(node):
    ending = run_with_fault(node, "procfs.descendants", "sleep 3")
    assert (ending["outcome"], ending["detail"]) == ("succeeded", "")


def test_a_step_that_the_sampler_cannot_answer_fails_and_does_not_hang(node):
    ending = run_with_fault(node, "accounting.TaskAccounting.begin_step", "shunter step true")
    assert ending["outcome"] == "failed"
    assert "does not answer" in Record.active(node.folder)[0].output.read_text()
