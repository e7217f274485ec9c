"""What this machine offers to jobs."""

import os
import socket
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Self

import psutil
import pynvml

from shunter.common import gpu_types
from shunter.common.node_protocol import Hardware
from shunter.node.gpus import handle


@dataclass(frozen=True)
class Machine:
    cpus: int
    memory_mb: int
    gpus: list[str]
    """What CUDA_VISIBLE_DEVICES calls each one."""
    labels: list[str] = field(default_factory=list)
    address: str = field(default_factory=socket.gethostname)

    @classmethod
    def detect(
        cls, cpus: int | None = None, memory_mb: int | None = None, gpus: int | None = None
    ) -> Self:
        """Detect this machine's resources. An argument overrides the detected value."""
        devices = _gpus()
        if gpus is not None:
            devices = devices[:gpus] if gpus <= len(devices) else [str(n) for n in range(gpus)]
        return cls(
            cpus or len(os.sched_getaffinity(0)),
            memory_mb or psutil.virtual_memory().total >> 20,
            devices,
            sorted(_type_labels(devices)),
        )

    def with_labels_and_address(self, labels: list[str], address: str | None) -> Self:
        return replace(
            self, labels=sorted({*self.labels, *labels}), address=address or self.address
        )

    def hardware(self) -> Hardware:
        return Hardware(
            cpus=self.cpus,
            memory_mb=self.memory_mb,
            gpus=len(self.gpus),
            is_root=os.geteuid() == 0,
            reported_labels=self.labels,
            address=self.address,
        )

    def gpu_environment(self, numbers: list[int]) -> dict[str, str]:
        return {
            "CUDA_VISIBLE_DEVICES": ",".join(self.gpus[n] for n in numbers if n < len(self.gpus)),
            # NVML counts in this order. CUDA's own is fastest first.
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        }


def _gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        # CUDA stops at the first entry that names no device, such as -1.
        entries = (entry.strip() for entry in visible.split(","))
        return list(takewhile(lambda e: e.isdigit() or e.startswith(("GPU-", "MIG-")), entries))
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
        pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []
    return [str(number) for number in range(count)]


def _type_labels(devices: list[str]) -> set[str]:
    """Return the labels that all of these GPUs share, since a job may get any of them."""
    if not devices:
        return set()
    try:
        pynvml.nvmlInit()
        models = {pynvml.nvmlDeviceGetName(handle(pynvml, name)) for name in devices}
        pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return set()
    return set.intersection(*map(gpu_types.labels_of, models))
