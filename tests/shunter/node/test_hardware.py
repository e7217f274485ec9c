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
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMigMode", failing(pynvml.NVML_ERROR_NOT_SUPPORTED))


def failing(code):
    def call(*_):
        raise pynvml.NVMLError(code)

    return call


def with_mig(monkeypatch, slices_by_card):
    """Two A100s. A slice's handle is its UUID, and a card's is its index."""

    def slice_in(card, slot):
        if slot not in slices_by_card[card]:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return f"MIG-{card}-{slot}"

    two_gpus(monkeypatch)
    calls = {
        "MigMode": lambda card: [int(card in slices_by_card), 0],
        "MaxMigDeviceCount": lambda card: 7,
        "MigDeviceHandleByIndex": slice_in,
        "UUID": lambda device: f"GPU-{device}" if device in (0, 1) else device,
        "HandleByUUID": lambda uuid: int(uuid[4:]) if uuid.startswith("GPU") else uuid,
        "Name": lambda device: "NVIDIA A100-SXM4-40GB" + " MIG 1g.5gb" * (device not in (0, 1)),
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", call)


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


def test_without_a_driver_there_is_no_gpu(monkeypatch, caplog):
    monkeypatch.setattr(pynvml, "nvmlInit", failing(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    assert (Machine.detect().gpus, caplog.text) == ([], "")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "version mismatch"),
        (pynvml.NVML_ERROR_DRIVER_NOT_LOADED, "Driver Not Loaded"),
        (pynvml.NVML_ERROR_NO_PERMISSION, "Insufficient Permissions"),
    ],
)
def test_a_faulty_driver_is_named(monkeypatch, caplog, code, words):
    monkeypatch.setattr(pynvml, "nvmlInit", failing(code))
    assert (Machine.detect(gpus=0).gpus, caplog.text) == ([], "")
    assert Machine.detect().gpus == []
    assert (words in caplog.text, "offers no GPUs" in caplog.text) == (True, True)
    assert Machine.detect(gpus=2).gpus == ["0", "1"]


def test_a_gpu_that_cannot_be_read_is_named_and_keeps_its_number(monkeypatch, caplog):
    two_gpus(monkeypatch, "NVIDIA A100", "NVIDIA A100")
    lost = failing(pynvml.NVML_ERROR_GPU_IS_LOST)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index or lost())
    assert Machine.detect().gpus == ["0", "1"]
    assert "GPU 0: GPU is lost" in caplog.text


@pytest.mark.parametrize(
    ("slices", "visible", "gpus"),
    [
        ({0: [0, 2], 1: [1]}, None, ["MIG-0-0", "MIG-0-2", "MIG-1-1"]),
        ({0: [0, 1]}, None, ["MIG-0-0", "MIG-0-1", "GPU-1"]),
        ({0: []}, None, ["GPU-1"]),
        ({0: [0, 1]}, "0", ["MIG-0-0", "MIG-0-1"]),
        ({0: [0, 1]}, "MIG-0-1", ["MIG-0-1"]),
        ({}, None, ["0", "1"]),
    ],
)
def test_each_mig_slice_is_a_gpu(monkeypatch, slices, visible, gpus):
    with_mig(monkeypatch, slices)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert Machine.detect().gpus == gpus


def test_a_slice_does_not_pass_for_its_card(monkeypatch):
    with_mig(monkeypatch, {0: [0], 1: [0]})
    assert Machine.detect().labels == ["gpu:1g.5gb", "gpu:a100-1g.5gb", "gpu:mig"]
