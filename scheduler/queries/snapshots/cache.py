"""A pool as a cycles worker last read it, kept current by the change log."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from django.utils import timezone

from core.batches import batches
from scheduler import engine
from scheduler.engine.classes import ClassedQueue, JobClass
from scheduler.engine.lazy import LazyList
from scheduler.engine.policies import PolicyChain
from scheduler.models import Job, Pool
from scheduler.queries import unix_accounts
from scheduler.queries.snapshots import pools
from scheduler.queries.snapshots.jobs import JobReader, JobRow, read_queued_rows, stream_rows
from scheduler.queries.snapshots.running import RunningCache

Stored = tuple[int | None, int]
"""A job's reason and effective priority, as its row has them."""

ROWS_AT_ONCE = 50_000
"""A row takes several times the memory of the job that is made of it."""


class QueueCache:
    """The rows stay the only truth: a cycle with an empty cache decides the same."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.queue = ClassedQueue()
        self.stored: dict[int, Stored] = {}
        self.stored_for_class: Mapping[JobClass, Stored] = {}
        """What all of a class's rows have, except those in `unchecked`."""
        self.unchecked: set[int] = set()
        self.nodes: list[engine.Node] = []
        self.claims: list[engine.Claim] = []
        self.running: list[engine.Running] = []
        self._reader = JobReader()
        self._holders = RunningCache(self._reader)
        self._just_started: Collection[int] = ()
        self._chains: dict[str, PolicyChain] = {}
        self._version = -1

    def refresh(
        self, pool: Pool, job_ids: Collection[int], *, reread_nodes: bool, reread_running: bool
    ) -> None:
        """Read again what the change log names.

        All is read afresh if an owner has changed, or if another worker has committed a cycle,
        since that deleted the entries which it had read.
        """
        owners, version, self._version = self._reader.owners, self._version, -1
        if version != pool.version or unix_accounts.submitters(owners) != owners:
            self._clear()
            rows = stream_rows(Job.objects.filter(pool.awaits_cycle), ROWS_AT_ONCE)
            reread_nodes = True
        else:
            rows = read_queued_rows(pool, job_ids)
            self._drop(job_ids)
        for some in batches(rows, ROWS_AT_ONCE):
            self._add(some)
        # No entry is made when a superseded try ends, which frees its node.
        if reread_nodes or any(node.clearing for node in self.nodes):
            self.nodes = pools.nodes(pool)
            self.claims = pools.claims(pool, self.nodes, timezone.now())
        self._holders.forget(job_ids)  # One may have a new limit, or have been told to stop.
        # A node that has returned may have brought any lost job back with it.
        changed = None if reread_nodes or reread_running else {*job_ids, *self._just_started}
        self.running, self._just_started = self._holders.read(pool, changed), ()
        self._version = pool.version

    def snapshot(self, pool: Pool, now: datetime) -> engine.Snapshot:
        """Return the pool as of the last `refresh`. The result is good until the next commit."""
        whole, queue = LazyList(self.queue.oldest_first), self.queue
        return pools.build_snapshot(
            *(pool, now, whole, self.running, self.nodes),
            samples=queue.samples(),
            owners=queue.owners,
            known_claims=self.claims,
        )

    def chain(self, pool: Pool, site_plugins: Sequence[engine.Plugin]) -> PolicyChain:
        """Return the last cycle's chain where it can serve again, since it keeps its ledger."""
        if site_plugins or not pool.kind.places_jobs or pool.policy not in self._chains:
            chain = pool.kind.chain(pool, site_plugins)
            self._chains = {} if site_plugins else {pool.policy: chain}
            return chain
        return self._chains[pool.policy]

    def note_commit(
        self,
        written: Mapping[int, Stored],
        by_class: Mapping[JobClass, Stored],
        exceptions: Collection[int],
        started: Collection[int],
    ) -> None:
        """Follow this worker's own commit, which raised the pool's version."""
        self.stored |= written
        self.stored_for_class, self.unchecked = by_class, set(exceptions)
        self._drop(started)
        self._just_started = started
        self._version += 1

    def _drop(self, job_ids: Collection[int]) -> None:
        self.queue.remove(job_ids)
        self.unchecked.difference_update(job_ids)
        for job_id in job_ids:
            self.stored.pop(job_id, None)

    def _add(self, rows: Sequence[JobRow]) -> None:
        self.queue.add(self._reader.convert(rows))
        self.stored |= {row.id: (row.reason_id, row.effective_priority) for row in rows}
