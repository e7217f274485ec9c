"""The columns that a job of Slurm's gets, whether `squeue` or `sacct` told of it."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from core import sql
from scheduler.executors.slurm.endings import moment
from scheduler.executors.slurm.formats.queue import Entry

STORED_FIELDS = Entry._fields.index("priority")
"""So many of an entry's fields make up a job's row. The others change while it merely waits."""


class Listed(NamedTuple):
    entry: Entry
    pool_id: int

    def job_row(self) -> dict[str, object]:
        entry, request = self.entry, self.entry.request
        return {
            "pool_id": self.pool_id,
            "name": entry.name[:200],
            "workdir": entry.workdir[:4095],
            "nodes": request.nodes,
            "cpus": request.cpus,
            "memory_mb": request.memory_mb or None,
            "gpus": request.gpus,
            "time_limit_s": entry.time_limit_s,
            "queued_since": moment(entry.submitted_at),
        }

    def new_job_row(self, owners: Mapping[str, int]) -> dict[str, object]:
        """Add the columns that never change. `owners` has each Unix account's user."""
        return self.job_row() | {
            "owner_id": owners.get(self.entry.account),
            "submitted_at": moment(self.entry.submitted_at),
            "profile_interval_s": None,
        }

    def link_row(self) -> dict[str, object]:
        entry = self.entry
        return {
            "label": entry.label,
            "number": entry.number,
            "account": entry.account[:64],
            "priority": entry.priority,
            "hosts": entry.hosts,
            "suspended": bool(entry.pause),
            "fingerprint": self.fingerprint(),
        }

    def submission(self) -> sql.Row:
        text = f"Submitted straight to Slurm, as {self.entry.label}"
        return {"pool_id": self.pool_id, "at": moment(self.entry.submitted_at), "text": text}

    def fingerprint(self) -> str:
        stored = repr((self.pool_id, *self.entry[:STORED_FIELDS])).encode(errors="replace")
        return hashlib.blake2b(stored, digest_size=8).hexdigest()
