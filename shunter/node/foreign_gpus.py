"""Finds the GPUs on which a process computes that is not of the job which holds that GPU."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import pynvml

from shunter.common import wake_fifo
from shunter.node.gpus import handle
from shunter.node.record import Record

log = logging.getLogger(__name__)

CONFIRM_AFTER_S = 2
MPS_DAEMONS = "nvidia-cuda-mps"
HOST_PID_NAMESPACE = "pid:[4026531836]"
"""Linux gives its first PID namespace this fixed number. NVML's PIDs are of that one."""


class ForeignGpus:
    """Polls NVML in a thread, since a faulty driver hangs its callers."""

    def __init__(self, node_folder: Path, names: Sequence[str]) -> None:
        self.node_folder, self.names = node_folder, names
        self.numbers: list[int] = []
        """The GPUs to report."""
        self.suspects: dict[int, set[int]] = {}
        """The foreign PIDs of the last poll, by GPU."""

    def start(self, every_s: float) -> None:
        if self.names and every_s:
            polling = threading.Thread(target=self._poll_forever, args=[every_s], daemon=True)
            polling.start()

    def poll(self) -> None:
        """Update `numbers`. It takes two polls to add one, as a job's process may be exiting."""
        before, self.suspects = self.suspects, self._find_suspects()
        numbers = sorted(
            number
            for number, pids in self.suspects.items()
            if number in self.numbers or pids & before.get(number, set())
        )
        if numbers != self.numbers:
            found = (f"GPU {n} has PIDs {sorted(self.suspects[n])}" for n in numbers)
            log.info("Processes outside their GPU's job: %s.", "; ".join(found) or "none")
            self.numbers = numbers
            wake_fifo.wake(self.node_folder)

    def _poll_forever(self, every_s: float) -> None:
        while True:
            try:
                self.poll()
            except Exception:
                log.exception("Cannot check who uses the GPUs.")
            is_unconfirmed = len(self.suspects) > len(self.numbers)
            time.sleep(min(every_s, CONFIRM_AFTER_S) if is_unconfirmed else every_s)

    def _find_suspects(self) -> dict[int, set[int]]:
        # NVML first: a job that starts meanwhile then has its record read too.
        if not (computing := _computing(self.names)):
            return {}
        holders = self._supervisors_by_gpu()
        return {
            number: foreign
            for number, pids in computing.items()
            if (foreign := {pid for pid in pids if _is_foreign(pid, holders.get(number))})
        }

    def _supervisors_by_gpu(self) -> dict[int, set[int]]:
        found = defaultdict(set)
        for record in Record.active(self.node_folder):
            with suppress(FileNotFoundError):  # It has just been archived.
                if (supervisor := record.supervisor()) and not record.ending():
                    for number in record.spec()["gpus"]:
                        found[number].add(supervisor.pid)
        return found


def _computing(names: Sequence[str]) -> dict[int, set[int]]:
    """List the PIDs on each GPU that has any. One that NVML cannot read has none."""
    found = defaultdict(set)
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for number, name in enumerate(names):
            for list_processes in (
                pynvml.nvmlDeviceGetComputeRunningProcesses,
                pynvml.nvmlDeviceGetMPSComputeRunningProcesses,
            ):
                with suppress(pynvml.NVMLError):
                    for process in list_processes(handle(pynvml, name)):
                        found[number].add(process.pid)
        pynvml.nvmlShutdown()  # An open handle would keep an admin from resetting a GPU.
    return found


def _is_foreign(pid: int, supervisors: set[int] | None) -> bool:
    """Judge a process on a GPU. On one that is held, any doubt is in the job's favour."""
    if sees_host_pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            ancestors = {parent.pid for parent in process.parents()}
            # The worker's own descendants are the site's health check.
            if process.name().startswith(MPS_DAEMONS) or os.getpid() in ancestors:
                return False
            if supervisors:
                # A daemon starts a job's container, which is then no descendant of the job.
                return not (ancestors & supervisors or _is_in_container(pid))
    return not supervisors


def sees_host_pids() -> bool:
    return str(Path("/proc/self/ns/pid").readlink()) == HOST_PID_NAMESPACE


def _is_in_container(pid: int) -> bool:
    lines = Path(f"/proc/{pid}/status").read_bytes().splitlines()
    return any(line.startswith(b"NSpid:") and len(line.split()) > 2 for line in lines)
