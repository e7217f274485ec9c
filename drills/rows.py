"""Reads the database directly, so that no invariant depends on the API."""

import json
import math
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from drills.job_log import AttemptId

ACTIVE = ("queued", "running")
RUN_TABLES = (
    *("topology_routecheck", "topology_whatif", "scheduler_jobforecast"),
    *("datasets_survey", "datasets_check", "datasets_benchmark"),
)


class JobRow(NamedTuple):
    state: str
    nodes: int = 1
    cpus: int = 1
    memory_mb: int | None = None
    retries: int = 0
    try_number: int = 1
    reason: str | None = None
    cause: str = ""
    after_outcome: str = "success"
    final: bool = False
    priority: int = 0
    preemptible: bool = False
    after: tuple[int, ...] = ()

    def is_ruled_out_by(self, awaited_state: str) -> bool:
        """Whether it must never run, once a job that it waits for has ended finally so."""
        has_succeeded = awaited_state == "succeeded"
        return self.after_outcome == ("failure" if has_succeeded else "success")


class MoveRow(NamedTuple):
    """An event that changed a job's state."""

    id: int
    from_state: str
    to_state: str
    final: bool = False
    cause: str = ""


class AttemptRow(NamedTuple):
    key: str
    attempt_id: AttemptId
    gpus: tuple[int, ...]
    started_at: float
    ended_at: float
    """Infinite until it ends."""
    presumed_lost: bool = False
    preempted_for: int | None = None

    @property
    def is_open(self) -> bool:
        return self.ended_at == math.inf


class NodeRow(NamedTuple):
    cpus: int
    memory_mb: int
    gpus: int
    state: str = "up"
    last_seen_at: float = 0


class RunRow(NamedTuple):
    table: str
    id: int
    state: str
    tries: int = 1
    error: str = ""


@dataclass
class DatabaseRows:
    jobs: dict[int, JobRow]
    attempts: list[AttemptRow]
    moves: dict[int, list[MoveRow]]
    """Each job's changes of state, in order."""
    nodes: dict[str, NodeRow]
    runs: list[RunRow]

    def retries(self, job_id: int) -> int:
        """Count the events that queued the job again after an ending."""
        moves = self.moves.get(job_id, [])
        return sum(m.to_state == "queued" and m.from_state not in ("", *ACTIVE) for m in moves)

    def preemptions(self, job_id: int) -> int:
        moves = self.moves.get(job_id, [])
        return sum(m.to_state == "queued" and m.cause == "preempted" for m in moves)


@dataclass(frozen=True)
class Database:
    location: str | Path

    def rows(self) -> DatabaseRows:
        return DatabaseRows(self.jobs(), self.attempts(), self.moves(), self.nodes(), self.runs())

    def jobs(self) -> dict[int, JobRow]:
        found = self.select(
            "SELECT j.id, state, nodes, cpus, memory_mb, retries, try_number, r.code,"
            ' cause, after_outcome, final, priority, preemptible, CAST("after" AS text)'
            " FROM scheduler_job j LEFT JOIN scheduler_reason r ON r.id = j.reason_id"
        )
        return {pk: JobRow._make([*plain, tuple(json.loads(after))]) for pk, *plain, after in found}

    def attempts(self) -> list[AttemptRow]:
        found = self.select(
            "SELECT job_id, try_number, rank, node_name, CAST(key AS text), CAST(gpus AS text),"
            " started_at, ended_at, presumed_lost, preempted_for FROM scheduler_attempt"
        )
        return [
            AttemptRow(
                key.replace("-", ""),
                AttemptId._make(attempt_id),
                tuple(json.loads(gpus)),
                _timestamp(started_at),
                _timestamp(ended_at) if ended_at else math.inf,
                bool(presumed_lost),
                preempted_for,
            )
            for *attempt_id, key, gpus, started_at, ended_at, presumed_lost, preempted_for in found
        ]

    def moves(self) -> dict[int, list[MoveRow]]:
        moves = defaultdict(list)
        for job_id, *columns in self.select(
            "SELECT job_id, id, from_state, to_state, final, cause FROM scheduler_event"
            " WHERE job_id IS NOT NULL AND to_state <> '' ORDER BY id"
        ):
            moves[job_id].append(MoveRow._make(columns))
        return dict(moves)

    def nodes(self) -> dict[str, NodeRow]:
        found = self.select(
            "SELECT name, cpus, memory_mb, gpus, state, last_seen_at FROM scheduler_node"
        )
        return {
            name: NodeRow._make([*plain, _timestamp(seen)]) for name, *plain, seen in found if seen
        }

    def runs(self) -> list[RunRow]:
        each = (f"SELECT '{table}', id, state, tries, error FROM {table}" for table in RUN_TABLES)
        return [RunRow._make(row) for row in self.select(" UNION ALL ".join(each))]

    def ticked_at(self) -> float:
        found = self.select("SELECT last FROM core_pulse WHERE name = 'scheduler'")
        return _timestamp(found[0][0]) if found else 0

    def events(self, kind: str) -> int:
        return int(self.select(f"SELECT count(*) FROM scheduler_event WHERE kind = '{kind}'")[0][0])

    def times_down(self) -> Counter[str]:
        found = self.select(
            "SELECT n.name FROM scheduler_event e JOIN scheduler_node n ON n.id = e.node_id"
            " WHERE e.kind = 'node_down'"
        )
        return Counter(name for (name,) in found)

    def select(self, query: str) -> list[Any]:
        if isinstance(self.location, Path):
            with closing(sqlite3.connect(self.location, timeout=60)) as file:
                return file.execute(query).fetchall()
        with psycopg.connect(self.location) as server:
            return server.execute(query).fetchall()


def _timestamp(value: str | datetime) -> float:
    """Convert a stored time to Unix time. SQLite keeps times as text, in UTC."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value).replace(tzinfo=UTC)
    return value.timestamp()
