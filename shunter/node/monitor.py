"""Polls a job's processes, first for its memory limit and then for its profile.

One reading of /proc serves both. A fault in the sampler is logged and otherwise ignored. A fault
on the way to the limit is logged too, and the limit decides what it means for the job.
"""

import os
import socket
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from shunter.node import procfs
from shunter.node.memory_limit import MemoryLimit
from shunter.node.procfs import Process, Reaped
from shunter.node.record import Record
from shunter.node.sampler import Sampler
from shunter.node.script import Script
from shunter.node.steps import StepServer
from shunter.node.visitors import Visitors

# Polls come quickly at first, so that a short job or step is seen, and then once a second.
MIN_DELAY_S = 0.05
MAX_DELAY_S = 1.0
DELAY_WHILE_GROWING_S = 0.2


class Monitor:
    def __init__(
        self, record: Record, script: Script, limit: MemoryLimit, visitors: Visitors
    ) -> None:
        self.record, self.spec, self.script = record, script.spec, script
        self.limit, self.visitors = limit, visitors
        self.step_server = StepServer(script.steps)
        self.processes: dict[int, Process] = {}
        self.sample_at = script.started_at + 1
        self.poll_at, self.delay_s = time.monotonic() + MIN_DELAY_S, MIN_DELAY_S
        self.logged: set[str] = set()
        with self._sampling():
            self.sampler  # noqa: B018 - It starts reading the GPUs now.

    @cached_property
    def sampler(self) -> Sampler:
        """Use it only within `_sampling`, since building it may fail too."""
        return Sampler(self.record, self.spec, self.script, self.visitors)

    @property
    def due_at(self) -> float:
        return min(self.poll_at, self.sample_at)

    def poll_if_due(self) -> None:
        if (now := time.monotonic()) < self.due_at:
            return
        if is_sample_due := now >= self.sample_at:
            every_s = self.spec.get("profile_interval_s") or MAX_DELAY_S
            self.sample_at += ((now - self.sample_at) // every_s + 1) * every_s
        self.delay_s = min(self.delay_s * 2, MAX_DELAY_S)
        self.poll_at = now + self.delay_s
        try:
            memory = self.limit.check(self._read_processes())
        except Exception as error:
            self._log_once("Cannot measure the memory of")
            self.limit.record_failure(error)
            return
        if self.limit.is_growing_fast:
            self.poll_at = min(self.poll_at, now + DELAY_WHILE_GROWING_S)
        with self._sampling():
            self.sampler.metrics.update(self.processes, memory)
            if is_sample_due:
                self.sampler.write()

    def add_reaped(self, dead: Reaped) -> None:
        with self._sampling():
            self.sampler.accounting.add_reaped(dead)

    def receive(self, connection: socket.socket) -> None:
        """Handle what has arrived on one of the step server's sockets."""
        with self._sampling():
            for pid, message in self.step_server.messages(connection):
                try:
                    has_begun = self.sampler.handle_step_message(connection, pid, message)
                except Exception:
                    with suppress(OSError):  # Or the step would wait for its answer for ever.
                        connection.shutdown(socket.SHUT_WR)
                    raise
                if has_begun:
                    self.visitors.local_steps |= {pid} - self.visitors.runners
                    self.delay_s = MIN_DELAY_S
                    self.poll_at = min(self.poll_at, time.monotonic() + MIN_DELAY_S)

    def finish(self) -> None:
        """Write the last sample, once every process has been reaped."""
        with self._sampling():
            self._receive_pending()
            self.sampler.metrics.update({}, {})
            self.sampler.write(is_last=True)

    def _read_processes(self) -> dict[int, Process]:
        """Refresh `processes`, and return those whose memory is charged to the job."""
        self._receive_pending()
        # A task that a step reaps during the walk could be counted both alive and dead.
        for retries_left in (2, 1, 0):
            self.processes = procfs.descendants(os.getpid(), self.processes.values())
            if not (retries_left and self._receive_pending()):
                break
        own = self.visitors.own_processes
        self.visitors.forget(own - self.processes.keys())
        return {pid: each for pid, each in self.processes.items() if pid not in own}

    def _receive_pending(self) -> bool:
        """Handle the messages that wait, and return whether there were any."""
        readable = []
        with self._sampling():
            readable = self.step_server.readable()
        for connection in readable:
            self.receive(connection)
        return bool(readable)

    @contextmanager
    def _sampling(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._log_once("Cannot sample")

    def _log_once(self, problem: str) -> None:
        if problem not in self.logged:
            self.logged.add(problem)
            with suppress(OSError):  # The log's disk may be full.
                text = f"{problem} job {self.spec['job']}:\n{traceback.format_exc()}"
                os.write(2, text.encode(errors="replace"))
