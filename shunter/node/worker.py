"""The node worker's loop: report, apply the server's orders, wait."""

import itertools
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from shunter.common.node_protocol import Reply, Report
from shunter.common.wake_fifo import WakeFifo
from shunter.errors import ShunterError, Unreachable
from shunter.node import confinement, timeouts, wakeups
from shunter.node.attempts import Attempts
from shunter.node.disk import DiskReserve
from shunter.node.foreign_gpus import ForeignGpus
from shunter.node.hardware import Machine
from shunter.node.health_timer import HealthTimer
from shunter.node.launcher import Launcher
from shunter.node.retention import Retention
from shunter.node.server import NotJoined, ServerClient
from shunter.node.settings import NodeSettings
from shunter.node.shipper import Shipper

log = logging.getLogger(__name__)
T = TypeVar("T")

CHECK_RECORDS_EVERY_S = 0.5
MIN_POLL_S = 0.05
MAX_BATCH_DELAY_S = 0.04
"""Jobs that start together get this long to end, so that short ones are reported together."""
POLL_WITHOUT_BROKER_S = 1.0
SHUTDOWN_TIMEOUT_S = 2


class Worker:
    def __init__(
        self,
        server: ServerClient,
        machine: Machine,
        broker: str | Path | None,
        retention: Retention,
        settings: NodeSettings | None = None,
    ) -> None:
        self.server = server
        self.machine = machine
        self.broker = broker
        self.wake_fifo = WakeFifo(server.node_folder)
        self.retention = retention
        self.reserve = DiskReserve(server.node_folder)
        self.settings = confinement.usable(settings or NodeSettings(), machine.cpus)
        self.health = HealthTimer(server.node_folder, self.settings)
        self.foreign_gpus = ForeignGpus(server.node_folder, machine.gpus)
        launcher = Launcher(server.node_folder)
        self.attempts = Attempts(
            server.node_folder, machine, launcher, server.url, retention.output_mb, self.settings
        )
        self.shipper = Shipper(server.node_folder, server.write)
        self.timeouts = timeouts.SyncTimeouts()
        self.run_id = secrets.token_hex(8)
        self.sequence = itertools.count(1)
        self.poll_s = MIN_POLL_S
        self.batch: list[str] = []

    def run(self, *, pool: str, name: str, join_token: str | None) -> NoReturn:
        self.retention.start_pruning(self.server.node_folder)
        self.health.start()
        self.foreign_gpus.start(self.settings.gpu_check_every_s)
        try:
            reply = _retry(self.sync)
        except NotJoined:
            if not join_token:
                raise
            _retry(lambda: self.server.join(join_token, pool, name, self.machine.hardware()))
            reply = _retry(self.sync)
        log.info(
            "%s is a node of %s at %s: %d CPUs, %d MB, %d GPUs.",
            *(name, pool, self.server.url),
            *(self.machine.cpus, self.machine.memory_mb, len(self.machine.gpus)),
        )
        self.shipper.start()
        if self.broker:
            wakeups.listen(self.broker, reply["queue"], self.server.node_folder)
        while True:
            self.wait(reply["interval_s"])
            # Once it has worked, only a revoked token is worth leaving its jobs unreported.
            reply = _retry(self.sync, retry_on=ShunterError)

    def report_shutdown(self) -> None:
        """Tell the server to place nothing more here, if it can be told at once."""
        with suppress(ShunterError, OSError):
            self.sync(fault="its worker was stopped", timeout_s=SHUTDOWN_TIMEOUT_S)

    def sync(self, fault: str = "", timeout_s: float | None = None) -> Reply:
        shortage = self.reserve.update()
        reported = self.attempts.report()
        if ended := any(attempt["ending"] for attempt in reported):
            self.shipper.flush()
        report = Report(
            run=self.run_id,
            sequence=next(self.sequence),
            now=time.time(),
            hardware=self.machine.hardware(),
            listens=self.broker is not None,
            fault=fault or shortage or self.attempts.fault,
            attempts=reported,
            runs_steps=True,
            confinement=confinement.kind(self.settings),
            foreign_gpus=self.foreign_gpus.numbers,
        )
        if health_fault := self.health.fault_to_report():
            report["health_fault"] = health_fault
        sent_at = timeouts.now()
        reply = self.server.sync(report, timeout_s or self.timeouts.request_timeout_s())
        self.health.report_was_answered()
        self.timeouts.record_reply(sent_at, reply.get("heartbeat_timeout_s"))
        launch_by = sent_at + self.timeouts.reply_lifetime_s()
        self.attempts.apply_orders(reply["orders"], reported, launch_by)
        started = [order["id"] for order in reply["orders"] if order["spec"]]
        self.batch = started if len(started) > 1 else []
        # An ending frees capacity, so new work is likely to follow.
        max_poll_s = reply.get("poll_s", POLL_WITHOUT_BROKER_S)
        self.poll_s = MIN_POLL_S if ended else min(self.poll_s * 2, max_poll_s)
        return reply

    def wait(self, interval_s: float) -> None:
        if self.attempts.has_withheld_ending or self._wait_for_batch():
            return
        due = time.monotonic() + (interval_s if self.broker else min(interval_s, self.poll_s))
        while (left := due - time.monotonic()) > 0:
            if self.wake_fifo.wait(min(left, CHECK_RECORDS_EVERY_S)) or self.attempts.has_updates():
                return

    def _wait_for_batch(self) -> bool:
        """Wait briefly for the jobs that have just started. Return whether anything woke it."""
        due, was_woken = time.monotonic() + MAX_BATCH_DELAY_S, False
        while self.batch and (left := due - time.monotonic()) > 0:
            was_woken |= self.wake_fifo.wait(left)
            self.batch = self.attempts.unended(self.batch)
        return was_woken


def _retry(call: Callable[[], T], retry_on: type[Exception] = Unreachable) -> T:
    """Try until the server is back and the disk has space. Jobs run on meanwhile."""
    for failures in itertools.count():
        try:
            result = call()
        except NotJoined:
            raise
        except (retry_on, OSError) as error:
            if failures % 60 == 1:
                log.warning("%s Trying again; jobs keep running.", error)
            time.sleep(min(0.1 * (failures + 1), 1))
        else:
            if failures > 1:
                log.info("The server answers again.")
            break
    return result
