"""The supervisor's watch on its job: when to look, what steps say, and writing samples."""

import json
import os
import resource
import select
import socket
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shunter.common.node_protocol import Spec
from shunter.node import procfs, steps
from shunter.node.accounting import Task, TaskAccounting
from shunter.node.metrics import Fields, TaskMetrics
from shunter.node.procfs import Reaped
from shunter.node.record import Record
from shunter.node.script import Script
from shunter.node.spool import Spool

# Looks come quickly at first, so that a short job or step is seen, and then once a second.
FIRST_PAUSE_S = 0.05
DEFAULT_PAUSE_S = 1.0
PAUSE_WHILE_GROWING_S = 0.2
FRACTIONS = {"CPUTime", "CPUUtilization", "GPUUtilization", "ReadMB", "WriteMB", "Interval"}


class Sampler:
    def __init__(self, record: Record, spec: Spec, script: Script) -> None:
        self.interval_s = spec.get("profile_interval_s")
        self.limit_kib = (spec.get("memory_mb") or 0) * 1024
        self.tags = f"job={spec['job']},uid={script.uid}"
        self.spool = Spool(record, spec.get("sample_backlog", 0))
        self.step_server = steps.StepServer(script.steps)

        own_hwm = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.accounting = TaskAccounting(
            Task("batch", int(spec["env"].get("SHUNTER_NODE_RANK", 0)), own_hwm)
        )
        gpus = spec["env"].get("CUDA_VISIBLE_DEVICES", "") if self.interval_s else ""
        self.metrics = TaskMetrics(self.accounting, self.limit_kib, gpus.replace(",", " ").split())

        self.sampled_at = script.started_at
        self.sample_at = self.sampled_at + 1
        self.look_at, self.pause_s = time.monotonic() + FIRST_PAUSE_S, FIRST_PAUSE_S
        self.stamp = self.skipped = 0
        self.has_failed = False

    @property
    def due(self) -> float:
        return min(self.look_at, self.sample_at)

    @property
    def excess(self) -> str:
        """How the job is over its memory limit, if it is."""
        if not self.metrics.pss.is_over_limit:
            return ""
        held, limit = -(-self.metrics.total_kib // 1024), self.limit_kib // 1024
        return f"it held {held:,} MB, and its limit is {limit:,} MB"

    def keep_up(self) -> None:
        """Do what is due."""
        if (now := time.monotonic()) < self.due:
            return
        is_time = now >= self.sample_at
        if is_time:
            every_s = self.interval_s or DEFAULT_PAUSE_S
            self.sample_at += ((now - self.sample_at) // every_s + 1) * every_s
        self.pause_s = min(self.pause_s * 2, DEFAULT_PAUSE_S)
        self.look_at = now + self.pause_s
        with self._harmless():
            before_kib = self.metrics.total_kib
            self._look()
            if self.limit_kib and self.metrics.total_kib - before_kib > self.limit_kib / 50:
                self.look_at = min(self.look_at, now + PAUSE_WHILE_GROWING_S)
            if is_time:
                self._write()

    def credit(self, dead: Reaped) -> None:
        with self._harmless():
            self.accounting.add_reaped(dead)

    def hear(self, line: socket.socket) -> None:
        with self._harmless():
            for pid, message in self.step_server.messages(line):
                with suppress(ValueError, TypeError, LookupError, OverflowError):
                    self._take(line, pid, message)

    def finish(self) -> None:
        """Write what is left, once every process has been reaped."""
        with self._harmless():
            self._hear_everyone()
            self.metrics.update({})
            self._write(is_last=True)

    def _look(self) -> None:
        # A task that a step reaps during the walk could be counted both alive and dead.
        for _ in range(3):
            self._hear_everyone()
            processes = procfs.descendants(os.getpid(), self.accounting.processes.values())
            if not self._with_news():
                break
        self.metrics.update(processes)

    def _with_news(self) -> list[socket.socket]:
        return (
            select.select(self.step_server.connections, [], [], 0)[0]
            if self.step_server.connections
            else []
        )

    def _hear_everyone(self) -> None:
        for line in self._with_news():
            self.hear(line)

    def _take(self, line: socket.socket, pid: int, message: bytes) -> None:
        match json.loads(message):
            case ["begin", int(tasks), mark, usage] if 0 < tasks <= steps.MAX_TASKS:
                number = self.accounting.begin_step(
                    pid, tasks, int(steps.parse_number(mark)), steps.parse_usage(usage)
                )
                steps.tell(line, number)
                self.pause_s = FIRST_PAUSE_S
                self.look_at = min(self.look_at, time.monotonic() + FIRST_PAUSE_S)
            case ["task", int(index), int(child)]:
                self.accounting.owners[child] = self.accounting.steps[pid].tasks[index]
            case ["reaped", int(child), usage, mark]:
                dead = Reaped(child, 0, steps.parse_usage(usage), int(steps.parse_number(mark)))
                self.accounting.add_reaped(dead, self.accounting.steps[pid])
            case ["end", usage]:
                step = self.accounting.steps[pid]
                step.absorbed = step.absorbed.plus(steps.parse_usage(usage))

    def _write(self, *, is_last: bool = False) -> None:
        now = time.monotonic()
        if self.interval_s:
            # A store keeps one sample a second, so two in one second would lose the first.
            stamp = max(int(time.time()), self.stamp + 1)
            samples = self.metrics.sample(now - self.sampled_at)
            if self.skipped:
                samples[self.accounting.batch]["Skipped"] = self.skipped
            text = "".join(self._line(task, fields, stamp) for task, fields in samples.items())
            if not self.spool.append(text, is_last=is_last):
                self.skipped += 1  # The next one covers this time too.
                return
            self.stamp, self.skipped = stamp, 0
        self.sampled_at = now
        self.metrics.start_interval()

    def _line(self, task: Task, fields: Fields, stamp: int) -> str:
        values = ",".join(
            f"{name}={round(value, 6)}" if name in FRACTIONS else f"{name}={int(value)}i"
            for name, value in fields.items()
        )
        return f"task,{self.tags},step={task.step},task={task.rank} {values} {stamp}\n"

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        """A fault in the watching goes to the log once, and never ends the job."""
        try:
            yield
        except Exception:
            if not self.has_failed:
                traceback.print_exc()
            self.has_failed = True
