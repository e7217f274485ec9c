"""Jobs, as the engine sees them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from core.batches import batches
from scheduler import accounts, engine
from scheduler.models import Attempt, Job, Pool

PLAIN = ("id", "priority", "queued_since", "held", "name", "time_limit_s", "dataset")
RARE = ("not_before", "array_id", "after_outcome")
SHAPE = ("owner_id", "nodes", "cpus", "memory_mb", "gpus")
LISTS = ("labels", "after")

Stored = dict[int, tuple[int | None, int]]
"""Each job's reason and effective priority as they were read, so that only changes are written."""


class _Maker:
    """Jobs of one shape share its parts, which saves time here and in every cycle."""

    def __init__(self) -> None:
        self.owners: dict[int, accounts.Submitter] = {}
        self._request, self._after = cache(self._new_request), cache(_after)

    def read(self, jobs: QuerySet[Job]) -> list[engine.Job]:
        # Tuples, because model instances take eight times as long to make.
        as_text = (Cast(name, TextField()) for name in LISTS)
        return [self.make(*row) for row in jobs.values_list(*PLAIN, *RARE, *SHAPE, *as_text)]

    def make(self, *row: Any) -> engine.Job:
        pk, priority, since, held, name, limit, dataset, begin, array, outcome, *shape, after = row
        owner, request = self._request(*shape)
        return engine.Job(
            *(pk or 0, request, priority, since.timestamp(), held, owner, name, limit, dataset),
            *(self._after(after, outcome), begin and begin.timestamp(), array),
        )

    def _new_request(
        self, owner_id: int, nodes: int, cpus: int, memory_mb: int | None, gpus: int, labels: str
    ) -> tuple[str, engine.Request]:
        if owner_id not in self.owners:
            self.owners |= accounts.submitters([owner_id])
        owner, size = self.owners[owner_id], (nodes, cpus, memory_mb or 0, gpus)
        return owner.name, engine.Request(*size, owner.standing, tuple(json.loads(labels)))


def _after(job_ids: str, outcome: str) -> engine.After | None:
    return engine.After(tuple(ids), outcome) if (ids := json.loads(job_ids)) else None


def of_jobs(jobs: Sequence[Job]) -> list[engine.Job]:
    """For jobs that are in hand, saved or not."""
    maker, columns = _Maker(), attrgetter(*PLAIN, *RARE, *SHAPE)
    return [maker.make(*columns(j), json.dumps(j.labels), json.dumps(j.after)) for j in jobs]


def of_rows(jobs: QuerySet[Job]) -> list[engine.Job]:
    return _Maker().read(jobs)


class Memory:
    """One pool's jobs as they were last read. Each reading asks the rows which have changed."""

    def __init__(self) -> None:
        self._owners: dict[int, accounts.Submitter] = {}
        self._jobs: dict[int, engine.Job] = {}
        self._edits: dict[int, int] = {}
        self._running: dict[tuple[int, ...], engine.Running] = {}

    def queue(self, pool: Pool) -> tuple[list[engine.Job], Stored]:
        self._forget_if_an_owner_changed()
        queued = pool.jobs.queued()
        rows = list(queued.values_list("id", "last_edit", "reason_id", "effective_priority"))
        known, edits = self._edits, {row[0]: row[1] for row in rows}
        unknown = [pk for pk, edit in edits.items() if known.get(pk) != edit]
        for pk in (known.keys() - edits.keys()).union(unknown):
            self._jobs.pop(pk, None)
        is_most = len(unknown) > len(edits) // 2
        self._jobs |= {
            job.id: job
            for job in self._read(queued, None if is_most else unknown)
            if job.id in edits
        }
        # One that has left the queue between the two reads is not there.
        self._edits = edits if len(edits) == len(self._jobs) else {n: edits[n] for n in self._jobs}
        queue = sorted(self._jobs.values(), key=attrgetter("id"))
        queue.sort(key=attrgetter("submitted_at"))
        return queue, {row[0]: row[2:] for row in rows}

    def running(self, pool: Pool) -> list[engine.Running]:
        """A job's request cannot change while it has these attempts."""
        current = Attempt.objects.open().filter(node__pool=pool, superseded=False)
        parts: defaultdict[int, list[int]] = defaultdict(list)
        for job_id, pk in current.values_list("job_id", "pk"):
            parts[job_id].append(pk)
        keys = {job_id: tuple(sorted(parts[job_id])) for job_id in sorted(parts)}
        new = [job_id for job_id, key in keys.items() if key not in self._running]

        jobs = {job.id: job for job in self._read(Job.objects.all(), new)}
        places: dict[int, tuple[engine.Placement, datetime]] = {
            pk: (engine.Placement(node, tuple(gpus)), started_at)
            for some in batches(new)
            for pk, node, gpus, started_at in Attempt.objects.filter(job__in=some).values_list(
                "pk", "node_name", "gpus", "started_at"
            )
        }
        for job_id in new:
            if found := [places[pk] for pk in keys[job_id] if pk in places]:
                placements, started_at = [place for place, _ in found], found[0][1].timestamp()
                self._running[keys[job_id]] = engine.Running(jobs[job_id], placements, started_at)
        self._running = {key: self._running[key] for key in keys.values() if key in self._running}
        return list(self._running.values())

    def _read(self, jobs: QuerySet[Job], ids: Collection[int] | None) -> list[engine.Job]:
        maker = _Maker()
        maker.owners = self._owners
        lots: Iterable[QuerySet[Job]] = (
            [jobs] if ids is None else (Job.objects.filter(pk__in=some) for some in batches(ids))
        )
        return [job for lot in lots for job in maker.read(lot)]

    def _forget_if_an_owner_changed(self) -> None:
        if accounts.submitters(self._owners) != self._owners:
            self._owners, self._jobs, self._edits, self._running = {}, {}, {}, {}
