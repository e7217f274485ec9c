"""Each pool's change log: what a cycle must read again, and what its commit must check.

Whatever changes a job, a node or a pool's rules, other than a cycle, records it here in the
same transaction. A commit deletes the entries that its cycle read. There is no cursor, because on
PostgreSQL ids do not commit in order.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from core.batches import batches
from scheduler.models import Pool, PoolChange
from scheduler.services import wakeups
from scheduler.services.locks import lock_pools

Subject = PoolChange.Subject


@dataclass
class Changes:
    """A pool's entries, merged."""

    entry_ids: list[int] = field(default_factory=list)
    job_ids: set[int] = field(default_factory=set)
    node_names: set[str] = field(default_factory=set)
    settings: bool = False
    unnamed: bool = False
    """Whether an entry names nothing, and so may be about any running job."""


def record_jobs(pool_id: int, job_ids: Sequence[int]) -> None:
    """Record changes of jobs, and wake the pool.

    Unless the jobs are new, the caller holds the pool's lock.
    """
    PoolChange.objects.create(pool_id=pool_id, subject=Subject.JOBS, keys=job_ids)
    wakeups.wake_pool(pool_id)


def request_cycle(pool_id: int) -> None:
    """Record a change that names no job, such as of a share, or the end of part of a job.

    The next cycle reads all that runs. The entry also lets the timer make up for a lost wake-up.
    """
    record_jobs(pool_id, [])


def record_nodes(pool_id: int, names: Iterable[str]) -> None:
    """Lock the pool, and record that nodes were added, changed or removed."""
    _record_locked(pool_id, Subject.NODES, list(names))


def record_settings(pool_id: int) -> None:
    """Lock the pool, and record a change that voids any plan now being made."""
    _record_locked(pool_id, Subject.SETTINGS, [])


def read(pool: Pool) -> Changes:
    changes = Changes()
    for pk, subject, keys in pool.changes.values_list("pk", "subject", "keys"):
        changes.entry_ids.append(pk)
        match subject:
            case Subject.JOBS:
                changes.job_ids.update(keys)
                changes.unnamed |= not keys
            case Subject.NODES:
                changes.node_names.update(keys)
            case Subject.SETTINGS:
                changes.settings = True
    return changes


def discard(changes: Changes) -> None:
    for some in batches(changes.entry_ids):
        PoolChange.objects.filter(pk__in=some).delete()


def _record_locked(pool_id: int, subject: Subject, keys: list[str]) -> None:
    lock_pools(pool_id)
    PoolChange.objects.create(pool_id=pool_id, subject=subject, keys=keys)
    wakeups.wake_pool(pool_id)
