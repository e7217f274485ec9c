"""An attempt's folder on the node's disk: all that the worker and the supervisor share."""

import json
import os
import shutil
import signal
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from shunter.common import home
from shunter.common.node_protocol import Ending, Instruction, Outcome, Spec, StopWith
from shunter.node import output
from shunter.node.processes import ProcessIdentity
from shunter.node.settings import StoredSpec


@dataclass(frozen=True)
class Record:
    """One attempt's folder: `active/ID` until the server knows how it ended, then `done/ID`."""

    folder: Path

    @classmethod
    def active(cls, node_folder: Path) -> list[Self]:
        return [cls(spec.parent) for spec in sorted(node_folder.glob("active/*/spec"))]

    @classmethod
    def clean_up_incomplete(cls, node_folder: Path) -> None:
        """Clean up after a worker that was killed while it created or archived a record."""
        for record in map(cls, node_folder.glob("active/*")):
            if (record.folder / "spec").exists():
                continue
            if record.ending():
                record.archive()
            elif record.supervisor() is None:
                shutil.rmtree(record.folder)

    @classmethod
    def create(cls, node_folder: Path, attempt_id: str, spec: Spec) -> Self:
        """Store a spec. An archived attempt is reported again, as a restored server needs."""
        folder = node_folder / "active" / attempt_id
        with suppress(FileNotFoundError):
            (node_folder / "done" / attempt_id).rename(folder)
        home.private_folder(folder)
        home.write_once(folder / "spec", json.dumps(spec))
        return cls(folder)

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def node_folder(self) -> Path:
        return self.folder.parents[1]

    @property
    def output(self) -> Path:
        return self.folder / output.NAME

    def output_size(self) -> int:
        return output.size(self.folder)

    def spec(self) -> StoredSpec:
        spec: StoredSpec = json.loads((self.folder / "spec").read_text())
        return spec

    def claim(self) -> bool:
        """Create the start marker. Only the one process that succeeds may run the job."""
        try:
            return home.write_once(
                self.folder / "started", json.dumps(ProcessIdentity.of(os.getpid()))
            )
        except FileNotFoundError:
            return False  # It ended, and was archived.

    def supervisor(self) -> ProcessIdentity | None:
        return self._identity("started")

    def save_script_pid(self, pid: int) -> None:
        (self.folder / "script").write_text(json.dumps(ProcessIdentity.of(pid)))

    def script(self) -> ProcessIdentity | None:
        try:
            return self._identity("script")
        except ValueError:  # This file alone is not synced, so a power cut can garble it.
            return None

    def save_cpus(self, cpus: list[int]) -> None:
        """Note the CPUs that it is pinned to, in the form that `taskset -c` takes."""
        (self.folder / "cpus").write_text(",".join(map(str, cpus)))

    def save_step_port(self, port: int) -> None:
        home.write(self.folder / "step_port", str(port))

    def step_port(self) -> int | None:
        port: int | None = self._read("step_port")
        return port

    def instruct(self, instruction: Instruction) -> None:
        """Store an instruction for the supervisor, unless it has been stored before."""
        file = home.private_folder(self.folder / "instructions") / f"{instruction['id']}.json"
        if home.write_once(file, json.dumps([time.monotonic(), instruction])):
            # The one signal that wakes a supervisor of any release, and does nothing else.
            self._signal_supervisor(signal.SIGCHLD)

    def instructions(self, *, but: Container[str]) -> list[Instruction]:
        files = (each for each in self.folder.glob("instructions/*.json") if each.stem not in but)
        stored = (json.loads(file.read_text()) for file in files)
        return [instruction for _, instruction in sorted(stored, key=lambda each: each[0])]

    def ask_to_stop(self, stop_with: StopWith | None = None) -> None:
        """Have the job stopped. A plain stop replaces a checkpoint stop, and never the reverse."""
        # The file first: a supervisor that is only starting looks for it after its claim.
        if not stop_with:
            (self.folder / "stop").write_text("")
        elif not self.asked_to_stop():
            home.write_once(self.folder / "stop", json.dumps(stop_with))
        if not self.ending():  # Its supervisor may have gone on to another.
            self._signal_supervisor(signal.SIGTERM)

    def asked_to_stop(self) -> bool:
        return (self.folder / "stop").exists()

    def stop_with(self) -> StopWith | None:
        """Return the checkpoint signal and its grace. The file of a plain stop is empty."""
        with suppress(ValueError):
            stop_with: StopWith | None = self._read("stop")
            return stop_with
        return None

    def end(
        self,
        outcome: Outcome,
        detail: str = "",
        status: int | None = None,
        *,
        node_fault: str = "",
        never_ran: bool = False,
    ) -> None:
        """Record the ending. A negative status is a signal, which exits as it does in a shell."""
        signal_number = -status if status is not None and status < 0 else None
        exit_code = 128 + signal_number if signal_number else status
        ending = Ending(
            outcome=outcome,
            exit_code=exit_code,
            signal=signal_number,
            detail=detail[:1000],
            at=time.time(),
        )
        if node_fault:
            ending["node_fault"] = node_fault
        if never_ran:
            ending["never_ran"] = True
        home.write_once(self.folder / "ended", json.dumps(ending))

    def ending(self) -> Ending | None:
        ending: Ending | None = self._read("ended")
        return ending

    def archive(self) -> None:
        done = home.private_folder(self.node_folder / "done")
        (self.folder / "spec").unlink(missing_ok=True)  # It holds the job's environment.
        shutil.rmtree(self.folder / "instructions", ignore_errors=True)
        self.folder.rename(done / self.id)

    def _signal_supervisor(self, number: int) -> None:
        if supervisor := self.supervisor():
            supervisor.signal(number)

    def _identity(self, name: str) -> ProcessIdentity | None:
        fields = self._read(name)
        return ProcessIdentity(*fields) if fields else None

    def _read(self, name: str) -> Any:
        try:
            return json.loads((self.folder / name).read_text())
        except FileNotFoundError:
            return None
