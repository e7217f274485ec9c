"""Enforces a job's memory limit. It depends on nothing that profiles the job."""

from collections.abc import Mapping

from shunter.common.node_protocol import Outcome
from shunter.node.procfs import Process
from shunter.node.pss import PssEstimator

MAX_FAILED_CHECKS = 8
"""After so many in a row the job is stopped, since it could take its neighbours' memory."""


class MemoryLimit:
    def __init__(self, limit_mb: int | None) -> None:
        self.limit_kib = (limit_mb or 0) * 1024
        self.pss = PssEstimator(self.limit_kib)
        self.total_kib = 0
        self.is_growing_fast = False
        self.failed_checks = 0
        self.last_error = ""

    def check(self, processes: Mapping[int, Process]) -> dict[int, int]:
        """Measure the processes against the limit. Returns each one's memory in KiB, by PID."""
        memory = self.pss.estimate(processes)
        before_kib, self.total_kib = self.total_kib, sum(memory.values())
        self.is_growing_fast = 0 < self.limit_kib / 50 < self.total_kib - before_kib
        self.failed_checks = 0
        return memory

    def record_failure(self, error: Exception) -> None:
        """Count a poll on which the limit could not be checked."""
        if self.limit_kib:
            self.failed_checks += 1
            self.last_error = f"{type(error).__name__}: {error}"

    @property
    def stop_reason(self) -> tuple[Outcome, str] | None:
        """The outcome and detail with which the job must be stopped, if it must."""
        if self.pss.is_over_limit:
            held, limit = -(-self.total_kib // 1024), self.limit_kib // 1024
            return "out_of_memory", f"it held {held:,} MB, and its limit is {limit:,} MB"
        if self.failed_checks >= MAX_FAILED_CHECKS:
            return "failed", f"its memory limit could not be checked: {self.last_error}"
        return None

    @property
    def warning(self) -> str:
        """What the ending's detail should say if some checks failed, but did not stop the job."""
        if self.last_error and self.failed_checks < MAX_FAILED_CHECKS:
            return f"its memory limit could not always be checked: {self.last_error}"
        return ""
