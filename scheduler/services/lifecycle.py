"""A job's life cycle: the table of its moves, and the one function that makes them.

Nothing else writes a job's state. The caller holds the locks of the jobs' pools.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from core import sql
from core.batches import batches
from core.errors import Conflict
from profiling.services import runs
from scheduler.models import Cause, Event, EventKind, Job, JobState, MoveCount
from scheduler.services import changes, shares

log = logging.getLogger(__name__)


class Phase(Enum):
    """Where a job stands. The states in which it can end are alike here."""

    QUEUED = auto()
    RUNNING = auto()
    PROVISIONAL = auto()
    """It has ended, but may yet be found, or is about to be retried."""
    FINAL = auto()


QUEUED, RUNNING, PROVISIONAL, FINAL = Phase
ACTIVE_PHASES = {JobState.QUEUED.value: QUEUED, JobState.RUNNING.value: RUNNING}


class Move(Enum):
    """Every legal move: the phases that it may leave, the one that it reaches, and its event."""

    START = (QUEUED,), RUNNING, EventKind.STARTED
    REQUEUE = (RUNNING,), QUEUED, EventKind.REQUEUED
    END = (QUEUED, RUNNING, PROVISIONAL), FINAL, EventKind.ENDED
    END_PROVISIONALLY = (QUEUED, RUNNING, PROVISIONAL), PROVISIONAL, EventKind.ENDED
    RETRY = (PROVISIONAL,), QUEUED, EventKind.REQUEUED
    FIND_RUNNING = (PROVISIONAL,), RUNNING, EventKind.FOUND
    FIND_QUEUED = (PROVISIONAL,), QUEUED, EventKind.FOUND

    def __init__(self, sources: tuple[Phase, ...], target: Phase, kind: EventKind) -> None:
        self.sources, self.target, self.kind = sources, target, kind


class Ending(NamedTuple):
    """How a job, or one attempt of it, ended."""

    state: JobState
    cause: Cause
    at: datetime
    exit_code: int | None = None
    signal: int | None = None
    detail: str = ""

    def __str__(self) -> str:
        label = self.state.label
        return f"{label} with exit code {self.exit_code}" if self.exit_code else label


class Change(NamedTuple):
    """One job's part in a move."""

    job_id: int
    text: str = ""
    """For its event. An ending words itself."""
    at: datetime | None = None
    """When it happened, if that was not just now."""
    ending: Ending | None = None
    """Required by the moves that end a job."""
    cause: Cause | None = None
    """Why a job that goes back to the queue had stopped."""


class JobStatus(NamedTuple):
    """The columns that a move is judged by."""

    id: int
    pool_id: int
    pool__name: str
    pool__fair_share: bool
    state: str
    final: bool
    try_number: int
    started_at: datetime | None

    @property
    def phase(self) -> Phase:
        return ACTIVE_PHASES.get(self.state) or (FINAL if self.final else PROVISIONAL)


def create(jobs: Mapping[int, sql.Row], *, by: User | None = None) -> None:
    """Record that new jobs are queued. Each id maps to its event's `pool_id`, `at` and `text`."""
    kind, state = EventKind.SUBMITTED.value, JobState.QUEUED.value
    common = {"kind": kind, "to_state": state, "try_number": 1, "by_id": by and by.pk}
    sql.insert_without_ids(Event, [{"job_id": pk, **common, **row} for pk, row in jobs.items()])


def apply(move: Move, moving: Sequence[Change], *, by: User | None = None) -> dict[int, JobStatus]:
    """Make the move for all of the jobs, or raise Conflict if the table forbids it for any.

    Each job gets an event and a log line. Its usage is settled, its profile follows, and its pool
    hears of it. Returns the jobs as they were before.
    """
    if not moving:
        return {}
    now = timezone.now()
    jobs = _lock(move, [change.job_id for change in moving])
    columns = {c.job_id: _new_columns(move, jobs[c.job_id], c, now) for c in moving}
    events = [_event(move, jobs[c.job_id], c, columns[c.job_id], by, now) for c in moving]

    sql.update(Job, columns)
    sql.insert_without_ids(Event, events)
    _count(events)
    if move in (Move.END, Move.RETRY):
        shares.charge([job.id for job in jobs.values() if job.pool__fair_share])
    _update_profiles(move, jobs.values(), columns)
    _tell_pools(move, jobs.values())
    transaction.on_commit(partial(_log, events, jobs, by))
    return jobs


def _lock(move: Move, job_ids: Sequence[int]) -> dict[int, JobStatus]:
    locked = Job.objects.select_for_update(no_key=True, of=["self"]).values_list(*JobStatus._fields)
    rows = (row for some in batches(job_ids) for row in locked.filter(pk__in=some))
    jobs = {job.id: job for job in map(JobStatus._make, rows)}
    for job_id in job_ids:
        if job_id not in jobs or jobs[job_id].phase not in move.sources:
            raise Conflict(f"Job {job_id} has just changed. Try again.")
    return jobs


def _new_columns(move: Move, job: JobStatus, change: Change, now: datetime) -> dict[str, Any]:
    not_waiting = {"reason_id": None, "held": False, "promise": None}
    if move.target in (PROVISIONAL, FINAL):
        assert change.ending
        ending = change.ending._asdict()
        ending["finished_at"] = ending.pop("at")
        return not_waiting | ending | {"final": move.target is FINAL}
    not_ended = {"finished_at": None, "cause": "", "exit_code": None, "signal": None, "detail": ""}
    if move is Move.START:
        started = {"started_at": change.at or now, "usage_pending": True}
        return not_waiting | started | {"state": JobState.RUNNING}
    if move.target is RUNNING:
        return not_ended | {"state": JobState.RUNNING}
    try_number = job.try_number + (move is Move.RETRY)
    return not_ended | {"state": JobState.QUEUED, "started_at": None, "try_number": try_number}


def _event(
    move: Move, job: JobStatus, change: Change, columns: sql.Row, by: User | None, now: datetime
) -> sql.Row:
    return {
        "job_id": job.id,
        "pool_id": job.pool_id,
        "by_id": by and by.pk,
        "at": change.at or now,
        "kind": move.kind.value,
        "from_state": job.state,
        "to_state": str(columns["state"]),
        "cause": str(change.ending.cause if change.ending else change.cause or ""),
        "try_number": columns.get("try_number", job.try_number),
        "final": move.target is FINAL,
        "text": change.text or str(change.ending),
    }


def _count(events: Iterable[sql.Row]) -> None:
    labels = ("pool_id", "from_state", "to_state", "cause", "final")
    for values, count in Counter(tuple(each[name] for name in labels) for each in events).items():
        which = dict(zip(labels, values, strict=True))
        if not MoveCount.objects.filter(**which).update(count=F("count") + count):
            MoveCount.objects.create(**which, count=count)


def _update_profiles(move: Move, jobs: Iterable[JobStatus], columns: Mapping[int, sql.Row]) -> None:
    """Keep the profiles of jobs that have run in step. All of a job's tries share one."""
    has_run = [job for job in jobs if job.started_at or job.try_number > 1]
    if move is Move.REQUEUE:
        runs.discard(job.id for job in has_run if job.try_number == 1)
    elif move.target is not QUEUED and move is not Move.START:
        rows = {job.id: columns[job.id] for job in has_run}
        runs.record_states({pk: (row["state"], row["finished_at"]) for pk, row in rows.items()})


def _tell_pools(move: Move, jobs: Collection[JobStatus]) -> None:
    """Wake the pools, and add the jobs to their change logs."""
    if move is Move.START:
        return  # It frees nothing, and the cycle that let the job go knows of it.
    by_pool: defaultdict[int, list[int]] = defaultdict(list)
    for job in jobs:
        by_pool[job.pool_id].append(job.id)
    for pool_id, job_ids in by_pool.items():
        changes.record_jobs(pool_id, job_ids)


def _log(events: Iterable[sql.Row], jobs: Mapping[int, JobStatus], by: User | None) -> None:
    for event in events:
        job = jobs[event["job_id"]]
        notes = [f"try {event['try_number']}", event["cause"], event["final"] and "final"]
        notes.append(by and f"by {by.username}")
        log.info(
            "%s: job %d: %s -> %s (%s)",
            *(job.pool__name, job.id, event["from_state"], event["to_state"]),
            ", ".join(filter(None, notes)),
        )
