import os

import pynvml
import pytest

from shunter.node.hardware import Machine


def two_gpus(monkeypatch, *models):
    for call, answer in (("nvmlInit", None), ("nvmlShutdown", None), ("nvmlDeviceGetCount", 2)):
        monkeypatch.setattr(pynvml, call, lambda answer=answer: answer)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index % 2)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", lambda uuid: 0)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetName", models.__getitem__)


def test_it_reports_as_labels_what_all_of_its_gpus_are(monkeypatch):
    two_gpus(monkeypatch, "NVIDIA A100-SXM4-80GB", "NVIDIA A100-PCIE-40GB")
    assert Machine.detect().with_labels_and_address(["ib"], None).labels == ["gpu:a100", "ib"]


def test_it_detects_this_machine():
    machine = Machine.detect()
    assert machine.cpus == len(os.sched_getaffinity(0))
    assert machine.memory_mb == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20


@pytest.mark.parametrize(
    ("visible", "declared", "gpus"),
    [
        (None, None, ["0", "1"]),
        (None, 0, []),
        (None, 3, ["0", "1", "2"]),
        ("3, GPU-ab", None, ["3", "GPU-ab"]),
        ("3,5", 1, ["3"]),
        ("", None, []),
        ("-1", None, []),
    ],
)
def test_the_gpus_follow_cuda_visible_devices_and_the_declared_count(
    monkeypatch, visible, declared, gpus
):
    two_gpus(monkeypatch, "NVIDIA A100", "NVIDIA A100")
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert Machine.detect(gpus=declared).gpus == gpus


def test_without_a_driver_there_is_no_gpu(monkeypatch):
    def missing():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", missing)
    assert Machine.detect().gpus == []
