import os
import time
from types import SimpleNamespace

import pynvml
import pytest

from shunter.node.accounting import Task, TaskAccounting
from shunter.node.gpus import GpuReader
from shunter.node.metrics import TaskMetrics


def answer(value):
    if isinstance(value, Exception):
        raise value
    return value


FAULT = pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
BUSY = SimpleNamespace(gpu=40)
HELD = [SimpleNamespace(pid=os.getpid(), usedGpuMemory=1 << 30)]
UNKNOWN_SIZE = [SimpleNamespace(pid=os.getpid(), usedGpuMemory=None)]


@pytest.mark.parametrize(
    ("rates", "processes", "fields"),
    [
        ([BUSY, BUSY], [HELD, HELD], {"GPUUtilization": 80, "GPUMemMB": 2048}),
        ([BUSY, BUSY], [HELD, FAULT], {"GPUUtilization": 80}),
        ([BUSY, BUSY], [HELD, UNKNOWN_SIZE], {"GPUUtilization": 80}),
        ([BUSY, FAULT], [HELD, []], {"GPUMemMB": 1024}),
        ([FAULT, FAULT], [FAULT, FAULT], {}),
    ],
)
def test_what_nvml_cannot_tell_is_left_out_and_the_rest_kept(monkeypatch, rates, processes, fields):
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetUtilizationRates", lambda n: answer(rates[n]))
    monkeypatch.setattr(
        pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda n: answer(processes[n])
    )
    metrics = TaskMetrics(TaskAccounting(batch := Task("batch", 0, 0)), [])
    metrics.gpus.latest = time.monotonic(), [metrics.gpus.read(pynvml, name) for name in "01"]
    metrics.update({}, {})
    sample = metrics.sample(1)[batch]
    assert {name: value for name, value in sample.items() if "GPU" in name} == fields


def test_a_fault_is_logged_once_and_reading_goes_on_after_it(monkeypatch, capfd):
    starts = iter([FAULT, FAULT, None])
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: answer(next(starts)))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetUtilizationRates", lambda _: BUSY)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda _: [])
    reader = GpuReader([])
    assert [reader.read(pynvml, "0").percent for _ in range(4)] == [None, None, 40, 40]
    assert capfd.readouterr().err.count("Not Supported") == 1
