"""The worker's side of the records: what to report, and how to carry out the server's orders."""

import base64
import logging
import signal
from pathlib import Path

from shunter.errors import ShunterError
from shunter.node import processes
from shunter.node.hardware import Machine
from shunter.node.launcher import Launcher
from shunter.node.protocol import AttemptReport, Order
from shunter.node.record import Record
from shunter.node.script import ATTEMPT_VARIABLE

log = logging.getLogger(__name__)

OUTPUT_PER_REPORT = 2 << 20


class Attempts:
    def __init__(self, node_folder: Path, machine: Machine, launcher: Launcher) -> None:
        self.node_folder = node_folder
        self.machine = machine
        self.launcher = launcher
        self.received: dict[str, int] = {}
        """How far the server has each attempt's output."""

    def have_news(self) -> bool:
        return any(
            record.output_size() > self.received.get(record.id, record.output_size())
            or _is_orphaned(record)
            for record in Record.active(self.node_folder)
        )

    def report(self) -> list[AttemptReport]:
        records = Record.active(self.node_folder)
        for record in filter(_is_orphaned, records):
            _bury(record)
        return [self._describe(record, OUTPUT_PER_REPORT // len(records)) for record in records]

    def obey(self, orders: list[Order], reported: list[AttemptReport]) -> None:
        self.received = {order["id"]: order["output_size"] for order in orders}
        for order in orders:
            try:
                self._carry_out(order)
            except (OSError, ShunterError) as error:
                log.error("Cannot start or stop attempt %s yet: %s", order["id"], error)
        for attempt in reported:
            if attempt["id"] not in self.received:
                self._drop(self._record(attempt["id"]))

    def _record(self, attempt_id: str) -> Record:
        return Record(self.node_folder / "active" / attempt_id)

    def _describe(self, record: Record, most: int) -> AttemptReport:
        # The ending is read before the output, which is complete only once there is one.
        ending, size = record.ending(), record.output_size()
        offset, data = self.received.get(record.id, 0), b""
        if offset < size:
            half = record.spec()["output_limit"] // 2
            if offset >= half:
                offset = max(offset, size - half)
            with record.output.open("rb") as file:
                file.seek(offset)
                data = file.read(min(most, half - offset) if offset < half else most)
        return AttemptReport(
            id=record.id,
            ending=ending if offset + len(data) >= size else None,
            output_offset=offset,
            output=base64.b64encode(data).decode(),
        )

    def _carry_out(self, order: Order) -> None:
        record: Record | None = self._record(order["id"])
        if spec := order["spec"]:
            spec["env"] |= self.machine.gpu_environment(spec["gpus"])
            record = Record.create(self.node_folder, order["id"], spec)
        if record:
            self._pursue(record, stop=order["stop"])

    def _drop(self, record: Record) -> None:
        if record.ending():
            record.put_away()
        else:
            self._pursue(record, stop=True)

    def _pursue(self, record: Record, *, stop: bool) -> None:
        if stop:
            record.ask_to_stop()
        if record.supervisor() is None:
            self.launcher.launch(record)


def _is_orphaned(record: Record) -> bool:
    supervisor = record.supervisor()
    # In this order, or a supervisor that ends between the two looks would seem to have died.
    return supervisor is not None and not supervisor.is_alive() and record.ending() is None


def _bury(record: Record) -> None:
    """End what a dead supervisor left running, since its resources are about to be given away."""
    supervisor, script = record.supervisor(), record.script()
    if supervisor and supervisor.boot_id != processes.boot_id():
        record.end("lost", "its machine restarted")
        return
    strays = processes.marked(ATTEMPT_VARIABLE, record.id)
    if script and script.is_alive():
        strays += processes.descendants(script.pid)
        script.signal(signal.SIGKILL)
    processes.signal_all(strays, signal.SIGKILL)
    record.end("lost", "its supervisor was killed")
