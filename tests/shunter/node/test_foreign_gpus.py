"""Real processes, which a stand-in for NVML says are computing."""

import os
import shutil
import subprocess
import threading
from types import SimpleNamespace

import pynvml
import pytest

from shunter.common.wake_fifo import WakeFifo
from shunter.node import foreign_gpus
from shunter.node.foreign_gpus import ForeignGpus
from tests.shunter.node.builders import printed, wait_for_output
from tests.support.waiting import until

OUTSIDER, GONE = os.getpid(), 2**22 + 1


@pytest.fixture
def computing(monkeypatch):
    """The PIDs on each GPU. NVML cannot read a GPU that has no entry."""
    pids = {}

    def processes(index):
        if index not in pids:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        return [SimpleNamespace(pid=pid) for pid in pids[index]]

    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlShutdown", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", processes)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMPSComputeRunningProcesses", lambda _: [])
    monkeypatch.setattr(foreign_gpus, "sees_host_pids", lambda: True)
    monkeypatch.setattr(foreign_gpus, "_is_in_container", lambda pid: False)
    return pids


@pytest.fixture
def watch(tmp_path):
    return ForeignGpus(tmp_path, ["0", "1", "2"])


def holder_of(node, gpu):
    """Start a job, and return the PID of a daemon of its."""
    record = node.start("(setsid env -i sleep 600 & echo $!); sleep 600", gpus=[gpu])
    wait_for_output(record, "\n")
    return int(printed(record))


def confirmed(watch):
    watch.poll()
    watch.poll()
    return watch.numbers


def test_only_the_holders_own_processes_belong_on_a_gpu(node, watch, computing):
    first, second = holder_of(node, 0), holder_of(node, 1)
    for pids, foreign in [
        ({0: [first], 1: [second], 2: []}, []),
        ({0: [first, OUTSIDER]}, [0]),
        ({1: [first]}, [1]),
        ({2: [first]}, [2]),
        ({0: [GONE], 2: [GONE]}, [2]),
    ]:
        computing.clear()
        computing.update(pids)
        assert confirmed(watch) == foreign


@pytest.mark.parametrize(
    ("name", "answer"), [("sees_host_pids", False), ("_is_in_container", True)]
)
def test_a_pid_that_cannot_be_matched_counts_only_on_a_free_gpu(
    node, watch, computing, monkeypatch, name, answer
):
    holder_of(node, 0)
    monkeypatch.setattr(foreign_gpus, name, lambda *_: answer)
    computing.update({0: [OUTSIDER], 1: [OUTSIDER]})
    assert confirmed(watch) == [1]


def test_an_mps_server_does_not_count_and_its_clients_do(node, watch, computing, monkeypatch):
    (command := node.folder / "nvidia-cuda-mps-server").symlink_to(shutil.which("bash"))
    wait_for_output(server := node.start(f"{command} -c 'echo $$; sleep 600; true'"), "\n")
    computing.update(dict.fromkeys([0, 1], (int(printed(server)),)))
    clients = {1: [SimpleNamespace(pid=OUTSIDER)]}
    monkeypatch.setattr(
        pynvml, "nvmlDeviceGetMPSComputeRunningProcesses", lambda n: clients.get(n, [])
    )
    assert confirmed(watch) == [1]


def test_what_the_worker_itself_runs_does_not_count(watch, computing):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as health_check:
        computing.update({0: [health_check.pid], 1: [OUTSIDER]})
        assert confirmed(watch) == [1]


def test_a_process_must_be_seen_twice_and_each_change_wakes_the_worker(watch, computing, tmp_path):
    wake_fifo, seen = WakeFifo(tmp_path), []
    for computing[0] in ([GONE], [GONE + 1], [GONE + 1], [GONE + 2], []):
        watch.poll()
        seen.append((watch.numbers, wake_fifo.wait(0)))
    assert seen == [([], False), ([], False), ([0], True), ([0], False), ([], True)]


def test_declared_gpus_without_nvml_are_never_foreign(watch, computing, monkeypatch):
    def no_library():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    computing[0] = [OUTSIDER]
    monkeypatch.setattr(pynvml, "nvmlInit", no_library)
    assert confirmed(watch) == []


def test_a_driver_that_hangs_holds_up_only_the_thread(watch, computing, monkeypatch):
    def hang_once_reported():
        if watch.numbers:
            hangs.set()
            threading.Event().wait()

    computing[1], hangs = [OUTSIDER], threading.Event()
    monkeypatch.setattr(pynvml, "nvmlInit", hang_once_reported)
    watch.start(every_s=0.01)
    until(hangs.is_set)
    assert watch.numbers == [1]
