"""Jobs that were submitted straight to Slurm, as rows. Only those that differ are written."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import F, Q
from django.utils import timezone

from core import rows
from core.batches import batches
from scheduler.executors.slurm.formats.queue import QUEUED, RUNNING, Entry
from scheduler.models import (
    Cluster,
    Event,
    EventKind,
    ExternalJob,
    Job,
    JobArray,
    JobState,
    Pool,
    UnixAccount,
)
from scheduler.models.jobs import ACTIVE
from scheduler.services import profiles, transitions, wakeups

VANISHED = "Slurm stopped listing it between two looks, so how it ended is not known"
MAY_RETURN_FOR = timedelta(hours=1)
SHOWN = Entry._fields.index("priority")
"""The fields before this one make up a job's row. The others change while it merely waits."""


class Known(NamedTuple):
    job_id: int
    label: str
    account: str
    fingerprint: str
    priority: int | None
    job__state: str
    job__pool_id: int
    job__array_id: int | None
    gone_at: datetime | None


def jobs(cluster: Cluster, pools: Iterable[Pool], entries: Sequence[Entry]) -> dict[int, Entry]:
    """The pools are locked. Returns the entries that have a job, by its id."""
    mirror = _Mirror(cluster, pools)
    for entry in entries:
        mirror.see(entry)
    return mirror.write()


@lru_cache(maxsize=4096)
def moment(seconds: int | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class _Mirror:
    def __init__(self, cluster: Cluster, pools: Iterable[Pool]) -> None:
        self.cluster, self.now = cluster, timezone.now()
        self.pools = {pool.partition: pool.pk for pool in pools}
        self.owners = _owners(cluster)
        may_return = Q(gone_at__gt=self.now - MAY_RETURN_FOR, job__state=JobState.LOST)
        mirrored = cluster.jobs.filter(mirrored=True).values_list(*Known._fields)
        # A label that Slurm has used again stands for the job that is still listed.
        found = [*mirrored.filter(may_return), *mirrored.filter(gone_at=None)]
        self.unseen = {row[1]: Known._make(row) for row in found}
        self.arrays = {
            int(each.label.partition("_")[0]): each.job__array_id
            for each in self.unseen.values()
            if each.job__array_id
        }
        self.seen: dict[int, Entry] = {}
        self.new: list[tuple[Entry, int]] = []
        self.changed: list[tuple[Known, Entry, int]] = []
        self.priorities: dict[int, rows.Row] = {}

    def see(self, entry: Entry) -> None:
        pool_id = next(filter(None, map(self.pools.get, entry.partitions)), None)
        known = self.unseen.get(entry.label)
        if known is None or known.account != entry.account[:64]:
            self.new += [(entry, pool_id)] if pool_id else []
            return
        del self.unseen[entry.label]
        self.seen[known.job_id] = entry
        pool_id = pool_id or known.job__pool_id
        if known.gone_at or known.fingerprint != _fingerprint(entry, pool_id):
            self.changed.append((known, entry, pool_id))
        elif known.priority != entry.priority and entry.state == QUEUED:
            self.priorities[known.job_id] = {"priority": entry.priority}

    def write(self) -> dict[int, Entry]:
        self._forget([each for each in self.unseen.values() if not each.gone_at])
        self._write_arrays()
        self._change()
        self._add()
        rows.update(ExternalJob, self.priorities)
        return self.seen

    def _forget(self, gone: Sequence[Known]) -> None:
        for some in batches(each.job_id for each in gone):
            ExternalJob.objects.filter(pk__in=some).update(gone_at=self.now)
        lost = [each for each in gone if each.job__state in ACTIVE]
        ids = [each.job_id for each in lost]
        transitions.end_many(ids, JobState.LOST, at=self.now, detail=VANISHED)
        profiles.give_up(ids, self.now)
        for pool_id in {each.job__pool_id for each in lost}:
            wakeups.wake_pool(pool_id)

    def _write_arrays(self) -> None:
        added = Counter(entry.array for entry, _ in self.new if entry.array)
        for number, count in added.items():
            if number in self.arrays:
                JobArray.objects.filter(pk=self.arrays[number]).update(size=F("size") + count)
            else:
                self.arrays[number] = JobArray.objects.create(size=count).pk
        entries = [entry for entry, _ in self.new] + [entry for _, entry, _ in self.changed]
        for number, cap in {
            e.array: e.array_cap for e in entries if e.array and e.array_cap
        }.items():
            JobArray.objects.filter(pk=self.arrays.get(number, 0)).update(cap=cap)

    def _change(self) -> None:
        jobs = {k.job_id: _job_row(e, pool) | {"reason_id": None} for k, e, pool in self.changed}
        rows.update(Job, jobs)
        links = {k.job_id: _link_row(e, pool) | {"gone_at": None} for k, e, pool in self.changed}
        rows.update(ExternalJob, links)
        events = [
            row for k, e, _ in self.changed for row in self._events(k.job_id, e, k.job__state)
        ]
        rows.insert(Event, events)
        for pool_id in {pool for known, e, pool in self.changed if e.state != known.job__state}:
            wakeups.wake_pool(pool_id)

    def _add(self) -> None:
        self.new.sort(key=lambda pair: (pair[0].array or pair[0].number, pair[0].task or 0))
        ids = rows.insert(Job, [_job_row(e, pool) | self._origin(e) for e, pool in self.new])
        added = [(job_id, *pair) for job_id, pair in zip(ids, self.new, strict=True)]
        fixed = {"cluster_id": self.cluster.pk, "mirrored": True}
        rows.insert(
            ExternalJob, [{"job_id": n, **fixed, **_link_row(e, pool)} for n, e, pool in added]
        )
        rows.insert(Event, [row for n, entry, _ in added for row in self._events(n, entry, None)])
        self.seen |= {job_id: entry for job_id, entry, _ in added}

    def _origin(self, entry: Entry) -> dict[str, Any]:
        return {
            "owner_id": self.owners.get(entry.account),
            "array_id": self.arrays[entry.array] if entry.array else None,
            "array_index": entry.task,
            "submitted_at": moment(entry.submitted_at),
            "profile_interval_s": None,
        }

    def _events(self, job_id: int, entry: Entry, before: str | None) -> list[rows.Row]:
        """What must have happened since the job was in that state, at Slurm's times."""
        happened: list[tuple[EventKind, str, int | None]] = []
        if before is None:
            text = f"Submitted straight to Slurm, as {entry.label}"
            happened.append((EventKind.SUBMITTED, text, entry.submitted_at))
        elif before == JobState.LOST and entry.state != before:
            happened.append((EventKind.FOUND, "Listed by Slurm again", None))
        elif entry.state == QUEUED and before != QUEUED:
            happened.append((EventKind.REQUEUED, "Queued again by Slurm", None))
        if entry.started_at and before != entry.state and before != RUNNING:
            happened.append((EventKind.STARTED, f"Started on {entry.hosts}", entry.started_at))
        if not entry.is_active and before != entry.state:
            text = transitions.how_it_ended(JobState(entry.state), entry.ending.exit_code)
            happened.append((EventKind.ENDED, text, entry.ending.at))
        return [
            {"job_id": job_id, "kind": kind.value, "text": text, "at": moment(at) or self.now}
            for kind, text, at in happened
        ]


def _job_row(entry: Entry, pool_id: int) -> dict[str, Any]:
    request, ending = entry.request, entry.ending
    return {
        "pool_id": pool_id,
        "name": entry.name[:200],
        "workdir": entry.workdir[:4095],
        "nodes": request.nodes,
        "cpus": request.cpus,
        "memory_mb": request.memory_mb or None,
        "gpus": request.gpus,
        "time_limit_s": entry.time_limit_s,
        "state": entry.state,
        "queued_since": moment(entry.submitted_at),
        "started_at": moment(entry.started_at),
        "finished_at": moment(ending.at),
        "exit_code": ending.exit_code,
        "signal": ending.signal,
        "detail": ending.detail,
    }


def _link_row(entry: Entry, pool_id: int) -> dict[str, Any]:
    return {
        "label": entry.label,
        "number": entry.number,
        "account": entry.account[:64],
        "priority": entry.priority,
        "hosts": entry.hosts,
        "fingerprint": _fingerprint(entry, pool_id),
    }


def _fingerprint(entry: Entry, pool_id: int) -> str:
    shown = repr((pool_id, *entry[:SHOWN])).encode(errors="replace")
    return hashlib.blake2b(shown, digest_size=8).hexdigest()


def _owners(cluster: Cluster) -> Mapping[str, int]:
    """The user of each account; the first, where several share one. A change reaches old jobs."""
    owners = dict(UnixAccount.objects.order_by("-user").values_list("name", "user"))
    if owners != cluster.owners:
        for account in owners.keys() | cluster.owners.keys():
            if (owner := owners.get(account)) != cluster.owners.get(account):
                theirs = cluster.jobs.filter(mirrored=True, account=account).values("job")
                Job.objects.filter(pk__in=theirs).update(owner=owner)
                profiles.hand_over(Job.objects.filter(pk__in=theirs), owner, account)
        Cluster.objects.filter(pk=cluster.pk).update(owners=owners)
        cluster.owners = owners
    return owners
