"""Jobs that were submitted straight to Slurm, as rows. Only those that differ are written."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from core import sql
from scheduler.executors.slurm import endings, profiles, seen_tries
from scheduler.executors.slurm.endings import moment
from scheduler.executors.slurm.formats.queue import QUEUED, RUNNING, Entry
from scheduler.executors.slurm.rows import Listed
from scheduler.models import Cause, Cluster, ExternalJob, Job, JobArray, JobState, Pool, UnixAccount
from scheduler.services import lifecycle
from scheduler.services.lifecycle import Change, Move


class StoredJob(NamedTuple):
    """A mirrored job, as the last poll left it."""

    job_id: int
    label: str
    account: str
    fingerprint: str
    priority: int | None
    gone_at: datetime | None
    job__state: str
    job__final: bool
    job__pool_id: int
    job__array_id: int | None

    def is_listed_as(self, entry: Entry) -> bool:
        """Whether an entry with its label is this job.

        Slurm reuses ids, and can requeue a job that has ended. A final ending stays as it is here,
        so that is another job.
        """
        return self.account == entry.account[:64] and (
            not self.job__final or self.job__state == entry.state
        )


def jobs(cluster: Cluster, pools: Iterable[Pool], entries: Sequence[Entry]) -> dict[int, Entry]:
    """Bring the mirrored jobs into line with Slurm's list. The pools are locked.

    Returns the entries that have a job, by its id.
    """
    mirror = _Mirror(cluster, pools, entries)
    for entry in entries:
        mirror.compare(entry)
    return mirror.write()


class _Mirror:
    def __init__(self, cluster: Cluster, pools: Iterable[Pool], listing: Sequence[Entry]) -> None:
        self.cluster, self.listing, self.now = cluster, listing, timezone.now()
        self.pools = {pool.partition: pool.pk for pool in pools}
        self.owners = _owners(cluster)
        mirrored = cluster.jobs.filter(mirrored=True).values_list(*StoredJob._fields)
        lost = mirrored.filter(job__in=Job.objects.provisionally_lost().values("pk"))
        # A label that Slurm has used again stands for the job that is still listed.
        stored = map(StoredJob._make, [*lost, *mirrored.filter(gone_at=None)])
        self.unlisted = {job.label: job for job in stored}
        self.arrays = {
            int(job.label.partition("_")[0]): job.job__array_id
            for job in self.unlisted.values()
            if job.job__array_id
        }
        self.entries: dict[int, Entry] = {}
        self.new: list[Listed] = []
        self.changed: dict[StoredJob, Listed] = {}
        self.priorities: dict[int, sql.Row] = {}
        self.moves: defaultdict[Move, list[Change]] = defaultdict(list)

    def compare(self, entry: Entry) -> None:
        pool_id = next(filter(None, map(self.pools.get, entry.partitions)), None)
        job = self.unlisted.get(entry.label)
        if job is None or not job.is_listed_as(entry):
            self.new += [Listed(entry, pool_id)] if pool_id else []
            return
        del self.unlisted[entry.label]
        self.entries[job.job_id] = entry
        listed = Listed(entry, pool_id or job.job__pool_id)
        if job.gone_at or job.fingerprint != listed.fingerprint():
            self.changed[job] = listed
        elif job.priority != entry.priority and entry.state == QUEUED:
            self.priorities[job.job_id] = {"priority": entry.priority}

    def write(self) -> dict[int, Entry]:
        self._mark_gone([job for job in self.unlisted.values() if not job.gone_at])
        self._write_arrays()
        self._write_changed()
        self._write_new()
        sql.update(ExternalJob, self.priorities)
        for move in (Move.FIND_QUEUED, Move.REQUEUE, Move.START, Move.END, Move.END_PROVISIONALLY):
            lifecycle.apply(move, self.moves[move])
        return self.entries

    def _mark_gone(self, gone: Sequence[StoredJob]) -> None:
        sql.update_all(ExternalJob, [job.job_id for job in gone], gone_at=self.now)
        active = {job.job_id for job in gone if job.job__state in (QUEUED, RUNNING)}
        cancelled, ending = self._cancelled_tasks(gone), endings.dropped(self.now)
        self.moves[Move.END] += [Change(pk, ending=ending) for pk in cancelled]
        lost = sorted(active.difference(cancelled))
        text, ending = "Lost, but it may yet be found", endings.unlisted(self.now)
        self.moves[Move.END_PROVISIONALLY] += [Change(pk, text, ending=ending) for pk in lost]
        profiles.mark_lost(lost, self.now)
        seen_tries.keep(dict.fromkeys(lost, self.cluster.seen_at or self.now))

    def _cancelled_tasks(self, gone: Sequence[StoredJob]) -> list[int]:
        """Return the waiting tasks that have left an array which Slurm still lists.

        Had one run since the last poll, Slurm would list it until its MinJobAge is over.
        """
        tasks = [job for job in gone if job.job__array_id and job.job__state == QUEUED]
        if not tasks or not self.cluster.lists_all_that_ended(self.now):
            return []
        waiting: dict[int, list[int]] = {entry.array or entry.number: [] for entry in self.listing}
        for entry in self.listing:
            if entry.array and entry.task is not None and entry.state == QUEUED:
                waiting[entry.array].append(entry.task)
        read_up_to = {
            array: max(indexes) if len(indexes) >= settings.SHUNTER_MAX_SUBMISSION else math.inf
            for array, indexes in waiting.items()
        }
        return [
            job.job_id
            for job in tasks
            for array, index in [map(int, job.label.split("_"))]
            if index < read_up_to.get(array, 0)
        ]

    def _write_arrays(self) -> None:
        # A task that Slurm runs again is another job, but no new index.
        added = Counter(e.array for e, _ in self.new if e.array and e.label not in self.unlisted)
        for number in {entry.array for entry, _ in self.new if entry.array}:
            if number not in self.arrays:
                self.arrays[number] = JobArray.objects.create(size=added[number]).pk
            elif count := added[number]:
                JobArray.objects.filter(pk=self.arrays[number]).update(size=F("size") + count)
        entries = [each.entry for each in (*self.new, *self.changed.values())]
        caps = {
            entry.array: entry.array_cap for entry in entries if entry.array and entry.array_cap
        }
        for number, cap in caps.items():
            JobArray.objects.filter(pk=self.arrays.get(number, 0)).update(cap=cap)

    def _write_changed(self) -> None:
        changed = self.changed.items()
        for job, each in changed:
            if not job.job__final:
                self._plan_moves(job.job_id, job.job__state, each.entry)
        seen_tries.take_back([each.job_id for each in self.moves[Move.FIND_QUEUED]])
        requeued = (each.job_id for each in self.moves[Move.REQUEUE])
        seen_tries.keep({pk: endings.requeued_at(self.entries[pk]) for pk in requeued})
        sql.update(Job, {job.job_id: each.job_row() | {"reason_id": None} for job, each in changed})
        links = {job.job_id: each.link_row() | {"gone_at": None} for job, each in changed}
        sql.update(ExternalJob, links)

    def _write_new(self) -> None:
        self.new.sort(
            key=lambda each: (each.entry.array or each.entry.number, each.entry.task or 0)
        )
        ids = sql.insert(Job, [self._new_row(each) for each in self.new])
        added = dict(zip(ids, self.new, strict=True))
        fixed = {"cluster_id": self.cluster.pk, "mirrored": True}
        sql.insert(ExternalJob, [{"job_id": n, **fixed, **e.link_row()} for n, e in added.items()])
        lifecycle.create({job_id: each.submission() for job_id, each in added.items()})
        for job_id, (entry, _) in added.items():
            self.entries[job_id] = entry
            if entry.state != QUEUED:
                self._plan_moves(job_id, QUEUED, entry)

    def _new_row(self, listed: Listed) -> dict[str, object]:
        array, task = listed.entry.array, listed.entry.task
        in_array = {"array_id": self.arrays[array] if array else None, "array_index": task}
        return listed.new_job_row(self.owners) | in_array

    def _plan_moves(self, job_id: int, state: str, entry: Entry) -> None:
        """List the moves that must have happened since the job was in that state."""
        moves = self.moves
        if state == JobState.LOST:
            moves[Move.FIND_QUEUED].append(Change(job_id, "Listed by Slurm again"))
            state = QUEUED
        elif state == RUNNING and self._was_requeued(job_id, entry):
            moves[Move.REQUEUE].append(
                Change(job_id, "Queued again by Slurm", cause=Cause.EXTERNAL)
            )
            state = QUEUED
        if state == QUEUED and (at := moment(entry.started_at)):
            moves[Move.START].append(Change(job_id, f"Started on {entry.hosts}", at))
        if not entry.is_active:
            ending = endings.listed(entry)
            moves[Move.END].append(Change(job_id, at=ending.at, ending=ending))

    def _was_requeued(self, job_id: int, entry: Entry) -> bool:
        """Whether a job that was running now waits, or has started again between two polls."""
        return moment(entry.started_at) != self._start_times.get(job_id)

    @cached_property
    def _start_times(self) -> dict[int, datetime | None]:
        running = Job.objects.running().filter(pool__in=self.pools.values())
        return dict(running.values_list("pk", "started_at"))


def _owners(cluster: Cluster) -> Mapping[str, int]:
    """Return each account's user, the first if several share it. A change reaches old jobs too."""
    owners = dict(UnixAccount.objects.order_by("-user").values_list("name", "user"))
    if owners != cluster.owners:
        for account in owners.keys() | cluster.owners.keys():
            if (owner := owners.get(account)) != cluster.owners.get(account):
                theirs = cluster.jobs.filter(mirrored=True, account=account).values("job")
                Job.objects.filter(pk__in=theirs).update(owner=owner)
                profiles.change_owner(Job.objects.filter(pk__in=theirs), owner, account)
        Cluster.objects.filter(pk=cluster.pk).update(owners=owners)
        cluster.owners = owners
    return owners
