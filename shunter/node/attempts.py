"""The worker's side of the records: what to report, and how to apply the server's orders."""

import base64
import logging
import math
import os
from contextlib import suppress
from pathlib import Path

from shunter.common.node_protocol import AttemptReport, Instruction, Order, StopWith
from shunter.errors import ShunterError
from shunter.node import output
from shunter.node.hardware import Machine
from shunter.node.launcher import Launcher
from shunter.node.orphans import Orphans
from shunter.node.record import Record
from shunter.node.settings import NodeSettings, StoredSpec

log = logging.getLogger(__name__)

OUTPUT_PER_REPORT = 600_000  # In base64, under the 1 MB that nginx allows a body by default.
NETWORK_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir")


class Attempts:
    def __init__(
        self,
        node_folder: Path,
        machine: Machine,
        launcher: Launcher,
        url: str,
        output_mb: int = 0,
        settings: NodeSettings | None = None,
    ) -> None:
        self.node_folder = node_folder
        self.machine = machine
        self.launcher = launcher
        self.url = url
        self.output_mb = output_mb
        self.settings = settings or NodeSettings()
        self.orphans = Orphans(self.settings)
        self.instructed: dict[str, list[str]] = {}
        """The instructions of the last reply that are stored, by attempt."""
        self.received: dict[str, int] = {}
        """How many bytes of each attempt's output the server has."""
        self.has_withheld_ending = False
        self.fault = ""

    def has_updates(self) -> bool:
        return any(
            record.output_size() > self.received.get(record.id, record.output_size())
            or self.orphans.includes(record)
            for record in Record.active(self.node_folder)
        )

    def unended(self, attempt_ids: list[str]) -> list[str]:
        return [each for each in attempt_ids if not self._record(each).ending()]

    def report(self) -> list[AttemptReport]:
        with suppress(OSError, ShunterError):
            Record.clean_up_incomplete(self.node_folder)
        records = Record.active(self.node_folder)
        for record in filter(self.orphans.includes, records):
            self.orphans.clean_up(record)
        unsent = sum(each.output_size() > self.received.get(each.id, 0) for each in records)
        self.has_withheld_ending = False
        return [self._describe(record, OUTPUT_PER_REPORT // max(unsent, 1)) for record in records]

    def apply_orders(
        self, orders: list[Order], reported: list[AttemptReport], launch_by: float
    ) -> None:
        """Store specs, launch, stop and archive. No script starts after `launch_by`.

        All else is safe however old the reply is: the server never takes back a stop, and a spec
        that is stored now need not be sent again with the reply that launches it.
        """
        self.received = {order["id"]: order["output_size"] for order in orders}
        self.fault, self.instructed = "", {}
        for order in orders:
            try:
                self._apply_order(order, launch_by)
            except (OSError, ShunterError) as error:
                log.error("Cannot start or stop attempt %s yet: %s", order["id"], error)
                self.fault = str(getattr(error.__cause__ or error, "strerror", None) or error)
        for attempt in reported:
            if attempt["id"] not in self.received:
                self._stop_or_archive(self._record(attempt["id"]))

    def _record(self, attempt_id: str) -> Record:
        return Record(self.node_folder / "active" / attempt_id)

    def _describe(self, record: Record, max_bytes: int) -> AttemptReport:
        # The ending is read before the output, which is complete only once there is one.
        ending, size = record.ending(), record.output_size()
        offset, data = self.received.get(record.id, 0), b""
        if offset < size:
            half = record.spec()["output_limit"] // 2
            if offset >= half:
                offset = max(offset, size - half)
            max_bytes = min(max_bytes, half - offset) if offset < half else max_bytes
            offset, data = output.read(record.folder, offset, max_bytes)
        if ending and offset + len(data) < size:
            ending, self.has_withheld_ending = None, True
        report = AttemptReport(
            id=record.id,
            ending=ending,
            output_offset=offset,
            output=base64.b64encode(data).decode(),
        )
        if port := record.step_port():
            report["step_port"] = port
        if record.id in self.instructed:
            report["instructions"] = self.instructed[record.id]
        return report

    def _apply_order(self, order: Order, launch_by: float) -> None:
        record = self._record(order["id"])
        if spec := order["spec"]:
            spec["env"] |= self.machine.gpu_environment(spec["gpus"])
            spec["whole_output_limit"] = self.output_mb << 20
            if "allocation" in spec:
                spec["allocation"]["url"] = self.url
            if "upload" in spec:
                spec["upload"]["url"] = self.url
                spec["upload"]["variables"] = _network_variables()
            stored = StoredSpec(**spec, node_settings=vars(self.settings))
            record = Record.create(self.node_folder, order["id"], stored)
            if max(spec["gpus"], default=-1) >= len(self.machine.gpus):
                record.end("failed", "could not start: the node no longer has its GPUs")
        for instruction in order.get("instructions", []):
            self._instruct(record, instruction)
        if order["stop"]:
            self._stop(record, order.get("stop_with"))
        else:
            self._launch(record, launch_by)

    def _instruct(self, record: Record, instruction: Instruction) -> None:
        if channel := instruction.get("channel"):
            channel["url"] = self.url
            channel["variables"] = _network_variables()
        record.instruct(instruction)
        self.instructed.setdefault(record.id, []).append(instruction["id"])

    def _stop_or_archive(self, record: Record) -> None:
        if record.ending():
            record.archive()
        else:
            self._stop(record)

    def _stop(self, record: Record, stop_with: StopWith | None = None) -> None:
        record.ask_to_stop(stop_with)
        self._launch(record, math.inf)  # If it never started, a supervisor records the ending.

    def _launch(self, record: Record, launch_by: float) -> None:
        if record.supervisor() is None and record.ending() is None:
            self.launcher.launch(record, launch_by)


def _network_variables() -> dict[str, str]:
    """Return what a supervisor needs to reach the server. It has none of the worker's variables."""
    return {name: to for name, to in os.environ.items() if name.lower() in NETWORK_VARIABLES}
