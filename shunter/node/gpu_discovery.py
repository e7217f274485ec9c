"""Finds the GPUs that this machine can offer. With MIG on, each slice of a card is one."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

import pynvml

from shunter.common import gpu_types
from shunter.node.gpus import handle

log = logging.getLogger(__name__)

NO_MIG = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)


class Gpu(NamedTuple):
    name: str
    """What CUDA_VISIBLE_DEVICES calls it."""
    labels: frozenset[str] = frozenset()


def find(declared: int | None = None) -> list[Gpu]:
    """Return the GPUs, or the declared number of them. A fault is logged, and stops nothing.

    A worker that refused to start on a faulty driver would lose its running jobs.
    """
    names = _visible()
    if declared == 0 or (names == [] and not declared):
        return []
    try:
        pynvml.nvmlInit()
        if names is None:
            names = [str(number) for number in range(pynvml.nvmlDeviceGetCount())]
        found = _describe(names)
        pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        found = [Gpu(name) for name in names or []]
        if error.value != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            result = "cannot check its GPUs" if found or declared else "offers no GPUs"
            remedy = "Fix the driver and start again, or give --gpus=0."
            log.warning("NVML failed, so this node %s: %s. %s", result, error, remedy)
    if declared is None or declared <= len(found):
        return found[:declared]
    numbered = {gpu.name: gpu for gpu in found}
    return [numbered.get(str(number), Gpu(str(number))) for number in range(declared)]


def _visible() -> list[str] | None:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    # CUDA stops at the first entry that names no device, such as -1.
    entries = (entry.strip() for entry in visible.split(","))
    return list(takewhile(lambda e: e.isdigit() or e.startswith(("GPU-", "MIG-")), entries))


def _describe(names: list[str]) -> list[Gpu]:
    found: list[Gpu] = []
    has_mig = False
    for name in names:
        try:
            device = handle(pynvml, name)
            if name.startswith("MIG-") or not _is_split(device):
                found.append(Gpu(name, _labels(device)))
                continue
            has_mig = True
            if not (slices := list(_slices(device))):
                log.warning("GPU %s is not offered: it has MIG on, and no slices.", name)
            found += slices
        except pynvml.NVMLError as error:
            # Still listed: running jobs hold their GPUs by position in this list.
            remedy = "To leave it out, list the others in CUDA_VISIBLE_DEVICES."
            log.warning("NVML cannot read GPU %s: %s. %s", name, error, remedy)
            found.append(Gpu(name))
    # Beside a split card, CUDA's numbers need not be NVML's.
    return [_named_by_uuid(gpu) for gpu in found] if has_mig else found


def _is_split(card: object) -> bool:
    try:
        current, _pending = pynvml.nvmlDeviceGetMigMode(card)
    except pynvml.NVMLError as error:
        if error.value in NO_MIG:
            return False
        raise
    return bool(current == pynvml.NVML_DEVICE_MIG_ENABLE)


def _slices(card: object) -> Iterator[Gpu]:
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        try:
            device = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot)
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_NOT_FOUND:  # An empty slot.
                continue
            raise
        yield Gpu(pynvml.nvmlDeviceGetUUID(device), _labels(device))


def _named_by_uuid(gpu: Gpu) -> Gpu:
    with suppress(pynvml.NVMLError):  # `_describe` has logged that it cannot be read.
        if gpu.name.isdigit():
            return gpu._replace(name=pynvml.nvmlDeviceGetUUID(handle(pynvml, gpu.name)))
    return gpu


def _labels(device: object) -> frozenset[str]:
    """Return a device's labels. A slice lacks its card's, or it would get that card's jobs."""
    card, _, profile = pynvml.nvmlDeviceGetName(device).partition(" MIG ")
    of_card = gpu_types.labels_of(card)
    if not profile:
        return frozenset(of_card)
    chip = min(of_card, key=len).removeprefix(gpu_types.PREFIX)
    return frozenset(map(gpu_types.gpu_label, ("mig", profile, f"{chip} {profile}")))
