"""Measuring a job's tasks: their levels at each poll, and their use since the last sample."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from shunter.node import procfs, spikes
from shunter.node.accounting import Task, TaskAccounting
from shunter.node.gpus import GpuReader
from shunter.node.procfs import Process, Usage

Fields = dict[str, float]


class TaskMetrics:
    def __init__(self, accounting: TaskAccounting, gpus: Sequence[str]) -> None:
        self.accounting = accounting
        self.gpus = GpuReader(gpus)
        self.levels: defaultdict[Task, Fields] = defaultdict(dict)
        """The peak of each field since the last sample."""
        self.gpu_work: defaultdict[Task, float] = defaultdict(float)
        self.gpus_watched_s, self.updated_at = 0.0, time.monotonic()
        self.sampled: dict[Task, Usage] = {}
        self.faults: dict[Task, float] = {}
        self.memory: dict[Task, int] = {}
        self.huge_pages = procfs.huge_pages_allocated()

    @property
    def total_kib(self) -> int:
        return sum(self.memory.values())

    def update(self, processes: dict[int, Process], shares: Mapping[int, int]) -> None:
        """Take one poll: the running processes, and each one's share of memory in KiB."""
        before, memory_before, total_before = self.accounting.processes, self.memory, self.total_kib
        self.accounting.update(processes)
        tasks = [task for task in self.accounting.tasks if task.processes]
        self.memory = {t: sum(shares.get(each.pid, 0) for each in t.processes) for t in tasks}
        total = self.total_kib
        huge_pages = procfs.huge_pages_allocated()

        self._record_peaks(self.accounting.batch, JobHWM=total)
        for task in tasks:
            self._record_levels(task)
            for each in task.processes:
                last = before.get(each.pid)
                task.hwm, task.files = max(task.hwm, each.hwm), max(task.files, each.files)
                given = huge_pages - self.huge_pages
                if peak := spikes.peak_of_running(each, last, files=task.files, huge_pages=given):
                    # The others held at least the lesser of what they did at the two polls.
                    now, then = peak - each.held, peak - (last.held if last else 0)
                    in_task = min(self.memory[task] + now, memory_before.get(task, 0) + then)
                    self._record_peaks(task, HWM=in_task)
                    self._record_peaks(
                        self.accounting.batch, JobHWM=min(total + now, total_before + then)
                    )
        self._record_reaped_peaks(huge_pages - self.huge_pages)
        self._record_gpus()
        self.huge_pages = huge_pages

    def sample(self, seconds: float) -> dict[Task, Fields]:
        """Compute each task's fields for the interval. Only `start_interval` resets them."""
        samples = {}
        for task in self.accounting.tasks:
            used = self._usage(task).less(self.sampled.get(task, Usage()))
            levels = self.levels[task]
            if task not in self.sampled:
                levels.setdefault("RSS", 0)  # It started and ended between two polls.
            if levels or any(used) or task is self.accounting.batch:
                samples[task] = levels | {
                    "CPUTime": used.cpu_s,
                    "CPUUtilization": 100 * used.cpu_s / max(seconds, 1),
                    "ReadMB": used.read / 2**20,
                    "WriteMB": used.written / 2**20,
                    "Pages": self._usage(task).major_faults,
                    "Interval": seconds,
                }
                if task in self.gpu_work:
                    percent = self.gpu_work[task] / self.gpus_watched_s
                    samples[task]["GPUUtilization"] = round(percent, 2)
        return samples

    def start_interval(self) -> None:
        self.accounting.drop_finished_tasks()
        self.sampled = {task: self._usage(task) for task in self.accounting.tasks}
        self.levels.clear()
        self.gpu_work.clear()
        self.gpus_watched_s = 0

    def _usage(self, task: Task) -> Usage:
        # A poll can miss a child that is being reaped. The next one finds it in its parent.
        return task.usage.at_least(self.sampled.get(task, Usage()))

    def _record_levels(self, task: Task) -> None:
        self._record_peaks(
            task,
            RSS=sum(each.resident for each in task.processes),
            VMSize=sum(each.size for each in task.processes),
            FileRSS=max(each.files for each in task.processes),
            PSS=self.memory[task],
            HWM=self.memory[task],
            CPUFrequency=procfs.frequency(task.processes[-1].processor),
        )

    def _record_reaped_peaks(self, huge_pages: int) -> None:
        before, self.faults = self.faults, {t: t.usage.minor_faults for t in self.accounting.tasks}
        for task, faults in self.faults.items():
            faulted = int(faults - before.get(task, 0)) * procfs.PAGE_KIB + huge_pages
            task.max_faulted_kib = max(task.max_faulted_kib, faulted)
            if peak := spikes.peak_of_reaped(
                task.reaped_hwm,
                known_hwm=task.hwm,
                files=task.files,
                max_faulted_kib=task.max_faulted_kib,
            ):
                self._record_peaks(task, HWM=peak)
                self._record_peaks(self.accounting.batch, JobHWM=peak)
            task.hwm = max(task.hwm, task.reaped_hwm)

    def _record_gpus(self) -> None:
        used, now = (
            self.gpus.by_task(self.accounting.owners, self.accounting.batch),
            time.monotonic(),
        )
        seconds, self.updated_at = max(now - self.updated_at, 1e-6), now
        if any("GPUUtilization" in fields for fields in used.values()):
            self.gpus_watched_s += seconds
        for task, fields in used.items():
            if "GPUMemMB" in fields:
                self._record_peaks(task, GPUMemMB=fields["GPUMemMB"])
            if "GPUUtilization" in fields:
                self.gpu_work[task] += fields["GPUUtilization"] * seconds

    def _record_peaks(self, task: Task, **levels: float) -> None:
        highest = self.levels[task]
        for name, level in levels.items():
            highest[name] = max(highest.get(name, 0), level)
