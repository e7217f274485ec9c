"""Runs one attempt. It owns the job's process tree, and outlives the worker that launched it."""

import math
import os
import select
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress

from shunter.common import linux, wake_fifo
from shunter.common.node_protocol import Outcome, Spec, StopWith
from shunter.node import disk, hooks, output, procfs, script, timeouts
from shunter.node.accounts import CannotStart
from shunter.node.confinement import JobConfinement
from shunter.node.memory_limit import MemoryLimit
from shunter.node.monitor import Monitor
from shunter.node.processes import descendants, signal_all
from shunter.node.record import Record
from shunter.node.settings import NodeSettings
from shunter.node.visitors import Visitors

# What a finished script leaves behind, such as the tee of `exec > >(tee log)`, may need a moment.
LINGER_S = 0.5
MAX_SHORT_S = 1
PIPE_READ = 1 << 20
LAST_OUTPUT_TIMEOUT_S = 10
CANCELLED: tuple[Outcome, str] = ("cancelled", "")
SHUT_DOWN: tuple[Outcome, str] = (
    "lost",
    "its supervisor was told to stop, as when the machine shuts down",
)
STOPS = {"timeout": "DUE TO TIME LIMIT", "out_of_memory": "DUE TO ITS MEMORY LIMIT"}


class Signals:
    """Makes each signal wake this process's `select`. Only SIGTERM is remembered."""

    def __init__(self) -> None:
        self.got_sigterm = False
        self.pipe, pipe_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(pipe_end, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "got_sigterm", True))


class Supervisor:
    def __init__(self, record: Record, signals: Signals | None = None) -> None:
        self.record, self.signals = record, signals or Signals()
        self.status: int | None = None
        self.was_plain = self.has_started = False
        self.node_fault = ""

    def run(self, launch_by: float = math.inf) -> None:
        """Run the attempt, unless another supervisor has it or the order to launch has expired."""
        # Checked at the last moment, since the worker or the launcher may have been suspended.
        if timeouts.now() > launch_by:
            wake_fifo.wake(self.record.node_folder)  # To ask the server again.
            return
        if not self.record.claim():
            return
        outcome, detail = self.run_between_hooks()
        never_ran = bool(self.node_fault) and not self.has_started
        while True:
            try:
                self.record.end(
                    outcome, detail, self.status, node_fault=self.node_fault, never_ran=never_ran
                )
                break
            except FileNotFoundError:
                return  # The data folder was deleted.
            except OSError:
                time.sleep(1)  # The disk is full, and nobody else knows the exit status.
        wake_fifo.wake(self.record.node_folder)

    def make_ready_for_another(self) -> bool:
        """Close what is left of the attempt, and return whether this process may run another."""
        # The worker signals only an attempt that has a stop file, and then no ending. In this
        # order, no signal that was meant for this attempt can reach the next.
        if not self.was_plain or self.record.asked_to_stop() or self.signals.got_sigterm:
            return False
        self.log.file.close()
        os.close(self.script.streams.pipe)
        return True

    def run_between_hooks(self) -> tuple[Outcome, str]:
        """Run the site's health check, the job, and the site's clean-up."""
        spec = self.record.spec()
        settings = NodeSettings.stored_in(spec)
        if settings.health_check and not self.record.asked_to_stop():
            linux.stop_adopting_orphans()  # A daemon that the site starts is not the job's.
            fault = hooks.check_health(settings, hooks.job_variables(self.record, spec))
            if self.signals.got_sigterm and not self.record.asked_to_stop():
                return SHUT_DOWN  # That may have killed the check too.
            if fault:
                self.node_fault = fault
                return "failed", "could not start: the node failed its health check"
        with JobConfinement(self.record, spec, settings) as self.confinement:
            outcome, detail = self.run_script(spec)
        if settings.cleanup and self.has_started:
            linux.stop_adopting_orphans()
            variables = hooks.job_variables(self.record, spec)
            self.node_fault = hooks.clean_up(settings, variables, outcome)
            self.was_plain &= not self.node_fault  # It may have left a child that cannot die.
        return outcome, detail

    def run_script(self, spec: Spec) -> tuple[Outcome, str]:
        limits = {"min_bytes": spec["output_limit"], "max_bytes": spec.get("whole_output_limit", 0)}
        while not self.record.asked_to_stop():
            with ExitStack() as stack:
                try:
                    linux.adopt_orphans()
                    self.log = output.OutputWriter(self.record.folder, **limits)
                    prepared = script.prepared(self.record.id, spec, self.confinement)
                    self.script = stack.enter_context(prepared)
                    self.visitors = Visitors(self.record, self.script)
                    self.script.start()
                except (CannotStart, OSError, ValueError) as error:
                    is_disk_full = getattr(error, "errno", None) in disk.NO_SPACE_ERRORS
                    if not is_disk_full or self.signals.got_sigterm:
                        return "failed", f"could not start: {error}"
                else:
                    return self.supervise(spec)
            time.sleep(1)  # The disk is full, which is not this job's fault.
        return CANCELLED

    def supervise(self, spec: Spec) -> tuple[Outcome, str]:
        self.has_started = True
        self.sources = [self.signals.pipe, self.script.streams.pipe]
        self.memory_limit = MemoryLimit(spec.get("memory_mb"))
        self.monitor = Monitor(self.record, self.script, self.memory_limit, self.visitors)
        if self.script.pid:
            with suppress(OSError):
                self.record.save_script_pid(self.script.pid)
        stop_reason = self.watch()
        self.visitors.close()
        if stop_reason:
            self.script.streams.note(_stop_notice(spec["job"], stop_reason[0]))
        if stop_reason == CANCELLED and (stop_with := self.record.stop_with()):
            self.let_tree_save(stop_with, spec["grace_s"])
        elif not self.all_exit_within(0 if stop_reason else LINGER_S):
            self.terminate_tree(spec["grace_s"])
        self.kill_tree()
        self.read_last_output()
        self.monitor.finish()
        self.was_plain = not stop_reason and self.is_short_and_plain()
        exited: Outcome = "succeeded" if self.status == 0 else "failed"
        outcome, detail = stop_reason or (exited, self.log.loss_notice)
        notes = [detail, self.memory_limit.warning, self.confinement.warning()]
        return outcome, "; ".join(filter(None, notes))

    def is_short_and_plain(self) -> bool:
        """Return whether the job needed nothing that leaves threads or open files behind."""
        return (
            time.monotonic() - self.script.started_at < MAX_SHORT_S
            and not ("allocation" in self.script.spec or "files" in self.script.spec)
            and not (self.visitors.followed or self.monitor.step_server.connections)
            and threading.active_count() == 1
        )

    def watch(self) -> tuple[Outcome, str] | None:
        """Wait until the script exits (None) or must be stopped (the outcome and detail)."""
        limit = self.script.time_limit
        while True:
            self.reap()
            if stop_reason := self.confinement.out_of_memory():
                return stop_reason
            if self.status is not None:
                return None
            if self.signals.got_sigterm:
                return CANCELLED if self.record.asked_to_stop() else SHUT_DOWN
            self.visitors.follow_instructions()  # First, since one may extend the limit.
            if limit.has_passed:
                return "timeout", ""
            if stop_reason := self.memory_limit.stop_reason:
                return stop_reason
            if warning := limit.take_due_warning():
                self.visitors.send_signal(warning["number"], warning["to"])
            self.confinement.allow_for_helpers(len(self.visitors.own_processes))
            self.wait(limit.due_at - time.monotonic())

    def let_tree_save(self, stop_with: StopWith, own_grace_s: float) -> None:
        """Send the checkpoint signal and wait, unless the job is cancelled meanwhile."""
        self.visitors.ask_to_save(stop_with["signal"])
        deadline = time.monotonic() + stop_with["grace_s"]
        while self.is_in_grace(deadline):
            if not self.record.stop_with():
                self.terminate_tree(min(own_grace_s, deadline - time.monotonic()))
                return
            self.wait(deadline - time.monotonic())

    def terminate_tree(self, grace_s: float) -> None:
        self.visitors.terminate()
        deadline = time.monotonic() + grace_s
        while self.is_in_grace(deadline):
            self.wait(deadline - time.monotonic())

    def is_in_grace(self, deadline: float) -> bool:
        # A job that is over its memory would go on growing through any grace.
        return self.reap() and not self.memory_limit.stop_reason and time.monotonic() < deadline

    def kill_tree(self) -> None:
        while self.reap():
            signal_all(descendants(os.getpid()), signal.SIGKILL)
            self.all_exit_within(0.1)

    def read_last_output(self) -> None:
        streams = self.script.streams
        streams.finish()
        # Only files take a while. A process outside the job may hold the pipe open for ever.
        deadline = time.monotonic() + LAST_OUTPUT_TIMEOUT_S * ("files" in self.script.spec)
        self.wait(0)
        while streams.pipe in self.sources and time.monotonic() < deadline:
            self.wait(deadline - time.monotonic())
        self.log.finish()

    def all_exit_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.reap():
            if time.monotonic() >= deadline:
                return False
            self.wait(deadline - time.monotonic())
        return True

    def reap(self) -> bool:
        """Reap exited children. Returns whether any process of the job is left."""
        try:
            while dead := procfs.reap():
                self.monitor.add_reaped(dead)
                if dead.pid == self.script.pid:
                    self.status = dead.status
        except ChildProcessError:
            return False
        return True

    def wait(self, seconds: float) -> None:
        """Wait for a signal, output or a step's message, or until the next poll is due."""
        seconds = max(min(seconds, self.monitor.due_at - time.monotonic()), 0)
        at_gate, of_steps = self.visitors.sockets, self.monitor.step_server.sockets
        sources: list[int | socket.socket] = [*self.sources, *of_steps, *at_gate]
        for source in select.select(sources, [], [], seconds)[0]:
            if isinstance(source, socket.socket) and source in at_gate:
                self.visitors.receive(source)
            elif isinstance(source, socket.socket):
                self.monitor.receive(source)
            elif not (data := os.read(source, PIPE_READ)):
                self.sources.remove(source)
            elif source == self.script.streams.pipe:
                self.log.write(data)
        self.log.write(b"")
        self.monitor.poll_if_due()


def _stop_notice(job: int, outcome: Outcome) -> str:
    """Word a stop as Slurm does, since tools search output files for that."""
    when, why = time.strftime("%Y-%m-%dT%H:%M:%S"), STOPS.get(outcome, "")
    return " ".join(f"*** JOB {job} CANCELLED AT {when} {why} ***".split())
