"""A job's temporary folder on its node, which its own processes can reach.

    script        its script
    bin/          `shunter` and, for a Slurm script, Slurm's commands
    steps         the socket on which a step tells of its tasks
    gate          the socket on which steps are started
    allocation    what its commands know of it, in JSON
    slurm.conf    stops a real Slurm's commands, which would take the job's id for one of theirs
    dataset       a copy of its dataset, if that is in the data folder
    deadline      when its time limit passes, in Unix seconds; empty if it has none
    saving        exists once it has been sent its checkpoint signal
    run/          the only part that the job may write to

The data folder is closed to other accounts, so none of this can be kept there.
"""

import json
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shunter.common.node_protocol import Allocation
from shunter.node import steps
from shunter.node.accounts import Account

PARENT = Path("/tmp")  # Not TMPDIR, which may be closed to the job's account.
SLURM_CONF = "This job runs in Shunter. To call a real Slurm from it, set SLURM_CONF.\n"


@dataclass(frozen=True)
class JobFolder:
    path: Path

    @classmethod
    @contextmanager
    def create(cls, attempt_id: str, account: Account) -> Iterator[Self]:
        with tempfile.TemporaryDirectory(
            dir=PARENT, prefix=f"shunter-{attempt_id}-", ignore_cleanup_errors=True
        ) as name:
            folder = cls(Path(name))
            folder.bin.mkdir()
            folder.bin.chmod(0o755)
            if not account.is_own:
                folder.path.chmod(0o711)
            yield folder

    @classmethod
    def of_this_job(cls, environment: Mapping[str, str] = os.environ) -> Self | None:
        named = environment.get(steps.SOCKET_VARIABLE)
        return cls(Path(named).parent) if named else None

    @property
    def bin(self) -> Path:
        return self.path / "bin"

    @property
    def run(self) -> Path:
        return self.path / "run"

    @property
    def saving(self) -> Path:
        return self.path / "saving"

    def allocation(self) -> Allocation | None:
        try:
            found: Allocation = json.loads((self.path / "allocation").read_text())
        except FileNotFoundError:
            return None
        return found

    def write(self, name: str, text: str, account: Account, mode: int = 0o600) -> Path:
        """Write a file that only the job can read. It sees all of it, or what was there before."""
        draft = self.path / f".{name}"
        # Opened once: ext4 sends a file that was truncated to the disk as soon as it is closed.
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        account.hand_over(draft)
        return draft.replace(self.path / name)

    def listen(self, name: str, listener: socket.socket, account: Account) -> socket.socket:
        address = self.path / name
        listener.bind(str(address))
        address.chmod(0o600)
        account.hand_over(address)
        listener.listen(steps.MAX_CONNECTIONS)
        return listener


def remove_leftovers(attempt_id: str) -> None:
    for folder in PARENT.glob(f"shunter-{attempt_id}-*"):
        shutil.rmtree(folder, ignore_errors=True)
