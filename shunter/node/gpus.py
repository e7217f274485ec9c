"""The use of a job's GPUs, through NVML."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from shunter.node.accounting import Task

READ_EVERY_S = 0.5
STALE_AFTER_S = 5


class GpuReading(NamedTuple):
    percent: int | None
    """The GPU's utilisation. A MIG slice has none."""
    bytes_by_pid: dict[int, int]


class GpuReader:
    """Reads NVML in a thread, since a faulty driver hangs its callers, and limits must hold."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.latest: tuple[float, list[GpuReading]] = (0, [])
        if names:
            threading.Thread(target=self._read_forever, daemon=True).start()

    def by_task(self, owners: Mapping[int, Task], batch: Task) -> dict[Task, Counter[str]]:
        """Split GPU use by task. The GPUs are the job's, so unmatched use goes to `batch`."""
        read_at, readings = self.latest
        used: dict[Task, Counter[str]] = {}
        for reading in readings if time.monotonic() - read_at < STALE_AFTER_S else []:
            held: Counter[Task] = Counter()
            for pid, size in reading.bytes_by_pid.items():
                held[owners.get(pid, batch)] += size
            for task, size in (held or {batch: 0}).items():
                fields = used.setdefault(task, Counter())
                fields["GPUMemMB"] += size >> 20
                if reading.percent is not None:
                    fields["GPUUtilization"] += round(reading.percent / max(len(held), 1))
        return used

    def _read_forever(self) -> None:
        import pynvml  # Here, so that a job without GPUs pays nothing for it.

        try:
            pynvml.nvmlInit()
            devices = [handle(pynvml, name) for name in self.names]
        except pynvml.NVMLError:
            return
        while True:
            with suppress(pynvml.NVMLError):
                self.latest = time.monotonic(), [_read(pynvml, device) for device in devices]
            time.sleep(READ_EVERY_S)


def handle(nvml: Any, name: str) -> object:
    """Find a GPU by what CUDA_VISIBLE_DEVICES calls it."""
    if name.isdigit():
        return nvml.nvmlDeviceGetHandleByIndex(int(name))
    return nvml.nvmlDeviceGetHandleByUUID(name)


def _read(nvml: Any, device: object) -> GpuReading:
    percent = None
    with suppress(nvml.NVMLError):
        percent = nvml.nvmlDeviceGetUtilizationRates(device).gpu
    users = nvml.nvmlDeviceGetComputeRunningProcesses(device)
    return GpuReading(percent, {user.pid: user.usedGpuMemory or 0 for user in users})
