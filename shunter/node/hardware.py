"""What this machine offers to jobs."""

import os
import socket
from dataclasses import dataclass, field, replace
from typing import Self

import psutil

from shunter.common.node_protocol import Hardware
from shunter.node import gpu_discovery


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
        devices = gpu_discovery.find(gpus)
        # A job may get any of the GPUs, so the node has only the labels that they all share.
        labels = frozenset.intersection(*(gpu.labels for gpu in devices)) if devices else ()
        return cls(
            cpus or len(os.sched_getaffinity(0)),
            memory_mb or psutil.virtual_memory().total >> 20,
            [gpu.name for gpu in devices],
            sorted(labels),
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
