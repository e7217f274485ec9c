"""A pool's queue and nodes as a cycles worker last read them, kept current by the change log."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

from django.db.models import TextField
from django.db.models.functions import Cast

from core.batches import batches
from scheduler import engine
from scheduler.models import Attempt, Job, Pool
from scheduler.queries import accounts
from scheduler.queries.snapshots import pools
from scheduler.queries.snapshots.jobs import (
    JobReader,
    JobRow,
    json_list,
    read_queued_rows,
    read_rows,
)

Stored = tuple[int | None, int]
"""A job's reason and effective priority, as its row has them."""

AGE = attrgetter("submitted_at", "id")


class QueueCache:
    """The rows stay the only truth: a cycle with an empty cache decides the same."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.stored: dict[int, Stored] = {}
        self.nodes: list[engine.Node] = []
        self._reader = JobReader()
        self._jobs: dict[int, engine.Job] = {}
        self._running: dict[tuple[int, ...], engine.Running] = {}
        self._version = -1

    def refresh(self, pool: Pool, job_ids: Collection[int], *, reread_nodes: bool) -> None:
        """Read again what the change log names.

        All is read afresh if an owner has changed, or if another worker has committed a cycle,
        since that deleted the entries which it had read.
        """
        owners, version, self._version = self._reader.owners, self._version, -1
        if version != pool.version or accounts.submitters(owners) != owners:
            self._clear()
            rows, reread_nodes = read_rows(Job.objects.filter(pool.awaits_cycle)), True
        else:
            rows = list(read_queued_rows(pool, job_ids))
            self._drop(job_ids)
        self._add(rows)
        # No entry is made when a superseded try ends, which frees its node.
        if reread_nodes or any(node.clearing for node in self.nodes):
            self.nodes = pools.nodes(pool)
        self._version = pool.version

    def note_commit(self, written: Mapping[int, Stored], started: Collection[int]) -> None:
        """Follow this worker's own commit, which raised the pool's version."""
        self.stored |= written
        self._drop(started)
        self._version += 1

    def queue(self) -> list[engine.Job]:
        """Return the queued jobs, the oldest first."""
        return list(self._jobs.values())

    def running(self, pool: Pool) -> list[engine.Running]:
        """Return the jobs that hold resources. One is read again only if its attempts change."""
        attempt_ids: defaultdict[int, tuple[int, ...]] = defaultdict(tuple)
        for job_id, pk in sorted(pool.kind.holders(pool).values_list("job_id", "pk")):
            attempt_ids[job_id] += (pk,)
        # An outside system starts and requeues a job under one attempt.
        known = self._running if pool.kind.places_jobs else {}
        new = [job_id for job_id, key in attempt_ids.items() if key not in known]
        for some in batches(new):
            known |= self._read_running({job_id: attempt_ids[job_id] for job_id in some})
        self._running = {key: known[key] for key in attempt_ids.values() if key in known}
        return list(self._running.values())

    def _read_running(
        self, attempt_ids: Mapping[int, tuple[int, ...]]
    ) -> dict[tuple[int, ...], engine.Running]:
        columns = ("pk", "node_name", "gpu_list", "job__started_at", "job__final")
        with_text = Attempt.objects.annotate(gpu_list=Cast("gpus", TextField()))
        rows = with_text.filter(job__in=list(attempt_ids)).values_list(*columns, named=True)
        attempts, found = {row.pk: row for row in rows}, {}
        for job in self._reader.convert(read_rows(Job.objects.filter(pk__in=list(attempt_ids)))):
            if parts := [attempts[pk] for pk in attempt_ids[job.id] if pk in attempts]:
                placements = [engine.Placement(p.node_name, json_list(p.gpu_list)) for p in parts]
                # Without a start, it adds nothing to fair share. That is right for a job that waits
                # in an outside system, and for one that turned up after it was charged for good.
                started_at = None if parts[0].job__final else parts[0].job__started_at
                timestamp = started_at.timestamp() if started_at else None
                found[attempt_ids[job.id]] = engine.Running(job, placements, timestamp)
        return found

    def _drop(self, job_ids: Collection[int]) -> None:
        for job_id in job_ids:
            if self._jobs.pop(job_id, None):
                del self.stored[job_id]

    def _add(self, rows: Sequence[JobRow]) -> None:
        jobs = sorted(self._reader.convert(rows), key=AGE)
        # New jobs are nearly always the youngest, and then the others need no sorting.
        if jobs and self._jobs and AGE(jobs[0]) < AGE(next(reversed(self._jobs.values()))):
            jobs, self._jobs = sorted([*self._jobs.values(), *jobs], key=AGE), {}
        self._jobs |= {job.id: job for job in jobs}
        self.stored |= {row.id: (row.reason_id, row.effective_priority) for row in rows}
