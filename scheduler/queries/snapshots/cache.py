"""A pool's jobs as a cycles worker last read them, so that it need read only what has changed."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from operator import attrgetter

from django.db.models import QuerySet

from core.batches import batches
from scheduler import engine
from scheduler.models import Attempt, Job, Pool
from scheduler.queries import accounts
from scheduler.queries.snapshots.jobs import JobReader
from scheduler.queries.snapshots.pools import nodes

Stored = tuple[int | None, int]
"""A job's reason and effective priority, as its row has them."""

AGE = attrgetter("submitted_at", "id")
STORED = ("last_edit", "reason_id", "effective_priority")


class QueueCache:
    """The rows stay the only truth: each reading asks them, and an empty memory gives the same."""

    _as_left: tuple[int, int] | None
    """The pool's version and edit count after this worker's last commit."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self.stored: dict[int, Stored] = {}
        self._maker = JobReader()
        self._jobs: dict[int, engine.Job] = {}
        self._edits: dict[int, int] = {}
        self._running: dict[tuple[int, ...], engine.Running] = {}
        self._nodes: list[engine.Node] = []
        self._as_left = None

    def queue(self, pool: Pool) -> list[engine.Job]:
        """The oldest first. The pool must have been read just before."""
        if accounts.submitters(self._maker.owners) != self._maker.owners:
            self._forget()
        queued = pool.jobs.queued().filter(external=None) if pool.is_slurm else pool.jobs.queued()
        lots: list[QuerySet[Job]] = [queued]
        if self._jobs:
            # Only a cycle or an edit changes a queued job's row, and each raises a count.
            is_untouched = self._as_left == (pool.version, pool.edit_count)
            lots = list(_lots(self._new(queued) if is_untouched else self._new_or_edited(queued)))

        fresh = [pair for lot in lots for pair in self._maker.read(lot, *STORED)]
        self._add([job for job, _ in fresh])
        self._edits |= {job.id: row[0] for job, row in fresh}
        self.stored |= {job.id: row[1:] for job, row in fresh}
        return list(self._jobs.values())

    def nodes(self, pool: Pool) -> list[engine.Node]:
        """Every change of a node raises the pool's version, except the end of a superseded try."""
        is_untouched = self._as_left == (pool.version, pool.edit_count)
        if not is_untouched or any(node.clearing for node in self._nodes):
            self._nodes = nodes(pool)
        return self._nodes

    def note_commit(
        self, pool: Pool, written: Mapping[int, Stored], started: Collection[int]
    ) -> None:
        """`pool` is as the cycle read it."""
        self.stored |= written
        self._drop(started)
        self._as_left = pool.version + 1, pool.edit_count

    def running(self, pool: Pool) -> list[engine.Running]:
        """A job's request cannot change while it has the same attempts."""
        current = Attempt.objects.open().filter(node__pool=pool, superseded=False)
        if pool.is_slurm:  # A job counts against quotas and caps from when it is handed over.
            handed = Attempt.objects.open().filter(external=True, job__external__refused=False)
            current = handed.filter(job__pool=pool)
        keys: defaultdict[int, tuple[int, ...]] = defaultdict(tuple)
        for job_id, pk in sorted(current.values_list("job_id", "pk")):
            keys[job_id] += (pk,)
        new = [job_id for job_id, key in keys.items() if key not in self._running]

        for lot in batches(new):
            jobs = {job.id: job for job, _ in self._maker.read(Job.objects.filter(pk__in=lot))}
            attempts = Attempt.objects.filter(job__in=lot)
            rows = attempts.values_list("pk", "node_name", "gpus", "started_at")
            found = {pk: (engine.Placement(node, tuple(gpus)), at) for pk, node, gpus, at in rows}
            for job_id in lot:
                if parts := [found[pk] for pk in keys[job_id] if pk in found]:
                    placements, started_at = [place for place, _ in parts], parts[0][1].timestamp()
                    self._running[keys[job_id]] = engine.Running(
                        jobs[job_id], placements, started_at
                    )
        self._running = {key: self._running[key] for key in keys.values() if key in self._running}
        return list(self._running.values())

    def _new(self, queued: QuerySet[Job]) -> set[int]:
        ids = set(queued.values_list("pk", flat=True))
        self._drop(self._jobs.keys() - ids)
        return ids.difference(self._jobs)

    def _new_or_edited(self, queued: QuerySet[Job]) -> set[int]:
        rows, edits = list(queued.values_list("pk", *STORED)), self._edits
        self.stored = {row[0]: row[2:] for row in rows if edits.get(row[0]) == row[1]}
        self._drop(self._jobs.keys() - self.stored.keys())
        return {row[0] for row in rows if row[0] not in self.stored}

    def _add(self, jobs: list[engine.Job]) -> None:
        """New jobs are nearly always the youngest, and then the others need no sorting."""
        jobs.sort(key=AGE)
        if jobs and self._jobs and AGE(jobs[0]) < AGE(next(reversed(self._jobs.values()))):
            jobs, self._jobs = sorted([*self._jobs.values(), *jobs], key=AGE), {}
        self._jobs |= {job.id: job for job in jobs}

    def _drop(self, job_ids: Collection[int]) -> None:
        for job_id in job_ids:
            del self._jobs[job_id], self._edits[job_id]
            self.stored.pop(job_id, None)


def _lots(job_ids: Collection[int]) -> Iterator[QuerySet[Job]]:
    """By id alone, or SQLite would go through the whole queue for each lot.

    One that has just left the queue does no harm: the commit checks each row.
    """
    return (Job.objects.filter(pk__in=some) for some in batches(job_ids))
