"""When time alone may change what a cycle decides."""

from collections.abc import Iterator

from scheduler.engine.aging import DEFAULT_PRIORITY, effective_priorities, reaches_at
from scheduler.engine.claims import claim_times
from scheduler.engine.order import guarded_at
from scheduler.engine.preemption import preemption_times
from scheduler.engine.snapshot import NEVER, Snapshot

FAIR_SHARE_S = 30
"""Running jobs move their owners' use all the time, so the ranks are worked out this often."""


def next_due(snapshot: Snapshot) -> float:
    """Return when a job next ages, falls due or may be preempted, a claim bites, or ranks move.

    Backfill needs no entry: as time passes, the gap before a reservation only shrinks.
    """
    return min(_moments(snapshot), default=NEVER)


def _moments(snapshot: Snapshot) -> Iterator[float]:
    now, pool = snapshot.now, snapshot.pool
    if pool.fair_share and snapshot.queue:
        yield now + FAIR_SHARE_S
    yield from (job.not_before for job in snapshot.queue if job.not_before and job.not_before > now)
    yield from (at for at in claim_times(snapshot.claims, snapshot.queue) if at > now)
    yield from (at for at in preemption_times(snapshot.running, pool) if at > now)
    if pool.short_first:
        yield from (at for job in snapshot.queue if (at := guarded_at(job, pool)) > now)
    # The jobs of one submission age together, so one of them stands for all.
    aging = {j.submitted_at: j for j in snapshot.queue if j.priority == DEFAULT_PRIORITY}.values()
    for job, priority in zip(aging, effective_priorities(aging, pool, now), strict=True):
        if (moment := reaches_at(job, pool, priority + 1)) is not None:
            yield moment
