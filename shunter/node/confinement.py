"""Keeps a job to what it asked for: by affinity, and by a cgroup where the worker has them."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from shunter.common.node_protocol import Confinement, Outcome, Spec
from shunter.errors import ShunterError
from shunter.node import cgroups, cpu_layout, cpu_locks
from shunter.node.cgroups import Cgroup
from shunter.node.record import Record
from shunter.node.settings import MAX_PROCESSES, NodeSettings

log = logging.getLogger(__name__)

HELPER_MB = 32
"""Added to the kernel's memory limit for each of Shunter's own processes in the job."""
MAX_UNNOTICED_EXCESS = 1.1
MAX_UNNOTICED_CPU_S = 1
# Open MPI would bind ranks to the machine's first cores, whatever affinity it inherits.
MPI_UNDER_AFFINITY = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
# It does keep to a cpuset, but would find a slot for each core only, and refuse to start.
MPI_UNDER_CPUSET = {"OMPI_MCA_hwloc_base_use_hwthreads_as_cpus": "1"}


def usable(settings: NodeSettings, declared_cpus: int) -> NodeSettings:
    """Return the settings, less the means of confinement that this worker cannot use."""
    if settings.cgroup:
        try:
            cgroups.prepare(Path(settings.cgroup))
        except ShunterError as error:
            # Not fatal: a worker that refused to start would lose its running jobs.
            log.warning("Jobs get no cgroups under %s: %s.", settings.cgroup, error)
            settings = replace(settings, cgroup="")
    return replace(settings, pins=declared_cpus <= len(os.sched_getaffinity(0)))


def kind(settings: NodeSettings) -> Confinement:
    return "cgroup" if settings.cgroup else "affinity" if settings.pins else "none"


class JobConfinement(ExitStack):
    """One job's CPUs and cgroup, held until the context exits. A fault never stops the job."""

    def __init__(self, record: Record, spec: Spec, settings: NodeSettings) -> None:
        super().__init__()
        self.count, self.memory_mb = spec.get("confine_to_cpus", 0), spec.get("memory_mb")
        self.cpus: list[int] = []
        self.cgroup: Cgroup | None = None
        self.has_cpuset, self.helpers = False, 0
        self.why_not_pinned = self.why_no_cgroup = ""
        self.started_at, self.cpu_s_before = time.monotonic(), _children_cpu_s()
        if self.count and settings.pins:
            self._reserve_cpus(record, settings.cpu_lock_dir)
        if self.count and settings.cgroup:
            cgroup = Cgroup.of_attempt(settings.cgroup, spec["job"], record.id)
            self._create(cgroup, min(self.count * settings.processes_per_cpu, MAX_PROCESSES))

    @property
    def default_variables(self) -> dict[str, str]:
        if not self.cpus or len(self.cpus) == os.cpu_count():
            return {}
        return MPI_UNDER_CPUSET if self.has_cpuset else MPI_UNDER_AFFINITY

    @contextmanager
    def pinning_children(self) -> Iterator[None]:
        """Pin this thread for a moment, so that a child is pinned before it can start threads."""
        if not self.cpus:
            yield
            return
        before = os.sched_getaffinity(0)
        os.sched_setaffinity(0, self.cpus)
        try:
            yield
        finally:
            os.sched_setaffinity(0, before)

    def allow_for_helpers(self, count: int) -> None:
        """Follow the number of Shunter's own processes, whose memory is not the job's."""
        if self.cgroup and self.memory_mb and count != self.helpers:
            self.helpers = count
            with suppress(OSError):
                self.cgroup.limit_memory(self.memory_mb + count * HELPER_MB)

    def out_of_memory(self) -> tuple[Outcome, str] | None:
        """Return the outcome and detail, if the kernel has killed a process for lack of memory."""
        events = self.cgroup.memory_events() if self.cgroup else {}
        if not events.get("oom_kill"):
            return None
        if events.get("oom") and self.memory_mb:
            return "out_of_memory", f"the kernel killed it at its limit of {self.memory_mb:,} MB"
        return "out_of_memory", "the kernel killed it, since the node ran out of memory"

    def warning(self) -> str:
        """Say what the ending's detail should, once the job's processes have been reaped."""
        if self.why_no_cgroup:
            return f"it had no cgroup: {self.why_no_cgroup}"
        cpu_s, wall_s = _children_cpu_s() - self.cpu_s_before, time.monotonic() - self.started_at
        allowed_s = self.count * wall_s * MAX_UNNOTICED_EXCESS + MAX_UNNOTICED_CPU_S
        if self.why_not_pinned and cpu_s > allowed_s:
            used = f"it used {cpu_s / wall_s:.1f} CPUs and asked for {self.count}"
            return f"{used}, but was not pinned: {self.why_not_pinned}"
        return ""

    def _reserve_cpus(self, record: Record, lock_dir: str) -> None:
        online = os.sched_getaffinity(0)
        layout = [cpu for cpu in cpu_layout.own() if cpu.number in online]
        try:
            self.cpus = self.enter_context(cpu_locks.reserved(lock_dir, layout, self.count))
        except OSError as error:
            self.why_not_pinned = f"cannot lock {lock_dir}: {error.strerror}"
            return
        if not self.cpus:
            self.why_not_pinned = "too few of the machine's CPUs were free"
            return
        with suppress(OSError):
            record.save_cpus(self.cpus)

    def _create(self, cgroup: Cgroup, processes: int) -> None:
        self.callback(cgroup.remove)
        try:
            cgroup.create(cpus=self.count, processes=processes)
            if self.memory_mb:
                cgroup.limit_memory(self.memory_mb)
            self.has_cpuset = bool(self.cpus) and cgroup.pin(self.cpus)
        except OSError as error:
            self.why_no_cgroup = str(error)
        else:
            self.cgroup = cgroup


def _children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system
