"""The use of a job's GPUs, through NVML."""

import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from shunter.node.accounting import Task

READ_EVERY_S = 0.5
STALE_AFTER_S = 5


class GpuReading(NamedTuple):
    """What NVML says of one GPU. None stands for what it could not tell."""

    percent: int | None
    """The GPU's utilisation. A MIG slice has none."""
    bytes_by_pid: dict[int, int] | None


class GpuReader:
    """Reads NVML in a thread, since a faulty driver hangs its callers, and limits must hold."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.latest: tuple[float, list[GpuReading]] = (0, [])
        self.devices: dict[str, object] = {}
        self.logged: set[str] = set()
        if names:
            threading.Thread(target=self._read_forever, daemon=True).start()

    def by_task(self, owners: Mapping[int, Task], batch: Task) -> dict[Task, Counter[str]]:
        """Split GPU use by task. The GPUs are the job's, so unmatched use goes to `batch`.

        A field that one GPU lacks is left out, since the others' sum would pass for the whole.
        """
        read_at, readings = self.latest
        has_memory = all(each.bytes_by_pid is not None for each in readings)
        has_percent = all(each.percent is not None for each in readings)
        used: defaultdict[Task, Counter[str]] = defaultdict(Counter)
        for reading in readings if time.monotonic() - read_at < STALE_AFTER_S else []:
            held: Counter[Task] = Counter()
            for pid, size in (reading.bytes_by_pid or {}).items():
                held[owners.get(pid, batch)] += size
            for task, size in (held or {batch: 0}).items():
                if has_memory:
                    used[task]["GPUMemMB"] += size >> 20
                if has_percent:
                    used[task]["GPUUtilization"] += round((reading.percent or 0) / (len(held) or 1))
        return used

    def read(self, nvml: Any, name: str) -> GpuReading:
        """Read one GPU. Each figure is asked for apart, so that a fault costs only that one."""
        percent = bytes_by_pid = None
        if name not in self.devices:
            with self._logging_faults(nvml, f"open GPU {name}"):
                nvml.nvmlInit()
                self.devices[name] = handle(nvml, name)
        if name in self.devices:
            with self._logging_faults(nvml, f"read the utilisation of GPU {name}"):
                percent = nvml.nvmlDeviceGetUtilizationRates(self.devices[name]).gpu
            with self._logging_faults(nvml, f"list the processes on GPU {name}"):
                users = nvml.nvmlDeviceGetComputeRunningProcesses(self.devices[name])
                if all(user.usedGpuMemory is not None for user in users):
                    bytes_by_pid = {user.pid: user.usedGpuMemory for user in users}
        return GpuReading(percent, bytes_by_pid)

    def _read_forever(self) -> None:
        import pynvml  # Here, so that a job without GPUs pays nothing for it.

        while True:
            self.latest = time.monotonic(), [self.read(pynvml, name) for name in self.names]
            time.sleep(READ_EVERY_S)

    @contextmanager
    def _logging_faults(self, nvml: Any, action: str) -> Iterator[None]:
        """Swallow NVML's errors, and write the first for each action to the supervisors' log."""
        try:
            yield
        except nvml.NVMLError as error:
            if action not in self.logged:
                self.logged.add(action)
                with suppress(OSError):  # The log's disk may be full.
                    os.write(2, f"NVML cannot {action}: {error}.\n".encode())


def handle(nvml: Any, name: str) -> object:
    """Find a GPU by what CUDA_VISIBLE_DEVICES calls it."""
    if name.isdigit():
        return nvml.nvmlDeviceGetHandleByIndex(int(name))
    return nvml.nvmlDeviceGetHandleByUUID(name)
