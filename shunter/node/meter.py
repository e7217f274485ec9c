"""Measuring a job's tasks: their levels at each look, and their use since the last sample."""

import time
from collections import defaultdict
from collections.abc import Sequence

from shunter.node import procfs, spikes
from shunter.node.census import Census, Task
from shunter.node.gpus import Gpus
from shunter.node.procfs import Process, Usage
from shunter.node.shares import Shares

Fields = dict[str, float]


class Meter:
    def __init__(self, census: Census, limit_kib: int | None, gpus: Sequence[str]) -> None:
        self.census = census
        self.shares = Shares(limit_kib)
        self.gpus = Gpus(gpus)
        self.levels: defaultdict[Task, Fields] = defaultdict(dict)
        """The highest of each since the last sample."""
        self.gpu_work: defaultdict[Task, float] = defaultdict(float)
        self.gpus_watched_s, self.looked_at = 0.0, time.monotonic()
        self.sampled: dict[Task, Usage] = {}
        self.faults: dict[Task, float] = {}
        self.memory: dict[Task, int] = {}
        self.huge_pages = procfs.huge_pages_given()

    @property
    def total_kib(self) -> int:
        return sum(self.memory.values())

    def look(self, processes: dict[int, Process]) -> None:
        before, memory_before, total_before = self.census.processes, self.memory, self.total_kib
        self.census.count(processes)
        tasks = [task for task in self.census.tasks if task.processes]
        shares = self.shares.of({each.pid: each for task in tasks for each in task.processes})
        self.memory = {t: sum(shares.get(each.pid, 0) for each in t.processes) for t in tasks}
        total = self.total_kib
        huge_pages = procfs.huge_pages_given()

        self._note(self.census.batch, JobHWM=total)
        for task in tasks:
            self._note_levels(task)
            for each in task.processes:
                last = before.get(each.pid)
                task.mark, task.files = max(task.mark, each.mark), max(task.files, each.files)
                given = huge_pages - self.huge_pages
                if peak := spikes.of_living(each, last, files=task.files, huge_pages=given):
                    # The others held at least the lesser of what they did at the two looks.
                    now, then = peak - each.held, peak - (last.held if last else 0)
                    in_task = min(self.memory[task] + now, memory_before.get(task, 0) + then)
                    self._note(task, HWM=in_task)
                    self._note(self.census.batch, JobHWM=min(total + now, total_before + then))
        self._note_dead_marks(huge_pages - self.huge_pages)
        self._note_gpus()
        self.huge_pages = huge_pages

    def sample(self, seconds: float) -> dict[Task, Fields]:
        """Each task's fields for the last so many seconds. They stand until `start_anew`."""
        samples = {}
        for task in self.census.tasks:
            used = self._usage(task).less(self.sampled.get(task, Usage()))
            levels = self.levels[task]
            if task not in self.sampled:
                levels.setdefault("RSS", 0)  # It came and went unseen.
            if levels or any(used) or task is self.census.batch:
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

    def start_anew(self) -> None:
        self.census.retire()
        self.sampled = {task: self._usage(task) for task in self.census.tasks}
        self.levels.clear()
        self.gpu_work.clear()
        self.gpus_watched_s = 0

    def _usage(self, task: Task) -> Usage:
        # A look can miss a child that is being reaped. The next one finds it in its parent.
        return task.usage.at_least(self.sampled.get(task, Usage()))

    def _note_levels(self, task: Task) -> None:
        self._note(
            task,
            RSS=sum(each.resident for each in task.processes),
            VMSize=sum(each.size for each in task.processes),
            FileRSS=max(each.files for each in task.processes),
            PSS=self.memory[task],
            HWM=self.memory[task],
            CPUFrequency=procfs.frequency(task.processes[-1].processor),
        )

    def _note_dead_marks(self, huge_pages: int) -> None:
        before, self.faults = self.faults, {t: t.usage.minor_faults for t in self.census.tasks}
        for task, faults in self.faults.items():
            faulted = int(faults - before.get(task, 0)) * procfs.PAGE_KIB + huge_pages
            task.most_faulted = max(task.most_faulted, faulted)
            if peak := spikes.of_dead(
                task.dead_mark,
                known_mark=task.mark,
                files=task.files,
                most_faulted=task.most_faulted,
            ):
                self._note(task, HWM=peak)
                self._note(self.census.batch, JobHWM=peak)
            task.mark = max(task.mark, task.dead_mark)

    def _note_gpus(self) -> None:
        used, now = self.gpus.by_task(self.census.owners, self.census.batch), time.monotonic()
        seconds, self.looked_at = max(now - self.looked_at, 1e-6), now
        self.gpus_watched_s += seconds if used else 0
        for task, fields in used.items():
            self._note(task, GPUMemMB=fields["GPUMemMB"])
            if "GPUUtilization" in fields:
                self.gpu_work[task] += fields["GPUUtilization"] * seconds

    def _note(self, task: Task, **levels: float) -> None:
        highest = self.levels[task]
        for name, level in levels.items():
            highest[name] = max(highest.get(name, 0), level)
