"""Profiles a job: follows its steps, and writes each task's samples in line protocol."""

import json
import resource
import socket
import time
from contextlib import suppress

from shunter.common.node_protocol import Spec
from shunter.node import steps
from shunter.node.accounting import Task, TaskAccounting
from shunter.node.metrics import Fields, TaskMetrics
from shunter.node.procfs import Reaped
from shunter.node.record import Record
from shunter.node.script import Script
from shunter.node.spool import Spool
from shunter.node.visitors import Visitors

FLOAT_FIELDS = {"CPUTime", "CPUUtilization", "GPUUtilization", "ReadMB", "WriteMB", "Interval"}


class Sampler:
    def __init__(self, record: Record, spec: Spec, script: Script, visitors: Visitors) -> None:
        self.is_profiled = bool(spec.get("profile_interval_s"))
        self.has_script, self.step_numbers = not spec.get("only_holds"), visitors.step_numbers
        self.tags = f"job={spec['job']},uid={script.account.entry.pw_uid}"
        self.spool = Spool(record, spec.get("sample_backlog", 0))

        rank = int(spec["env"].get("SHUNTER_NODE_RANK", 0))
        own_hwm = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.accounting = TaskAccounting(Task("batch", rank, own_hwm), visitors.runners)
        gpus = spec["env"].get("CUDA_VISIBLE_DEVICES", "") if self.is_profiled else ""
        self.metrics = TaskMetrics(self.accounting, gpus.replace(",", " ").split())

        self.sampled_at = script.started_at
        self.timestamp = self.skipped = 0

    def handle_step_message(self, connection: socket.socket, pid: int, message: bytes) -> bool:
        """Apply a message, unless it is malformed. Returns whether it began a step."""
        with suppress(ValueError, TypeError, LookupError, OverflowError):
            match json.loads(message):
                case ["begin", int(tasks), hwm, usage, *given] if 0 < tasks <= steps.MAX_TASKS:
                    hwm, usage = int(steps.parse_number(hwm)), steps.parse_usage(usage)
                    number = int(steps.parse_number(*given)) if given else self.step_numbers.take()
                    self.accounting.begin_step(pid, number, tasks, hwm, usage)
                    steps.send(connection, number)
                    return True
                case ["task", int(index), int(child), *rank]:
                    task = self.accounting.owners[child] = self.accounting.steps[pid].tasks[index]
                    task.rank = int(steps.parse_number(*rank)) if rank else task.rank
                case ["reaped", int(child), usage, hwm]:
                    dead = Reaped(child, 0, steps.parse_usage(usage), int(steps.parse_number(hwm)))
                    self.accounting.add_reaped(dead, self.accounting.steps[pid])
                case ["end", usage]:
                    step = self.accounting.steps[pid]
                    step.absorbed = step.absorbed.plus(steps.parse_usage(usage))
        return False

    def write(self, *, is_last: bool = False) -> None:
        """Append a sample of each task to the spool, and start the next interval."""
        now = time.monotonic()
        if self.is_profiled:
            # A store keeps one sample a second, so two in one second would lose the first.
            timestamp = max(int(time.time()), self.timestamp + 1)
            samples = self.metrics.sample(now - self.sampled_at)
            if self.skipped:
                samples[self.accounting.batch]["Skipped"] = self.skipped
            if not (self.has_script or self.accounting.batch.processes):
                self._move_job_fields(samples)
            text = "".join(self._line(task, fields, timestamp) for task, fields in samples.items())
            if not self.spool.append(text, is_last=is_last):
                self.skipped += 1  # The next one covers this time too.
                return
            self.timestamp, self.skipped = timestamp, 0
        self.sampled_at = now
        self.metrics.start_interval()

    def _move_job_fields(self, samples: dict[Task, Fields]) -> None:
        """Leave out the script of a node that has none. Another task carries the job's peak."""
        of_script = samples.pop(self.accounting.batch)
        if fields := next(iter(samples.values()), None):
            fields |= {name: of_script[name] for name in ("JobHWM", "Skipped") if name in of_script}

    def _line(self, task: Task, fields: Fields, timestamp: int) -> str:
        values = ",".join(
            f"{name}={round(value, 6)}" if name in FLOAT_FIELDS else f"{name}={int(value)}i"
            for name, value in fields.items()
        )
        return f"task,{self.tags},step={task.step},task={task.rank} {values} {timestamp}\n"
