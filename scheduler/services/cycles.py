"""The live cycle: read what has changed, plan outside any transaction, check, and commit."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from core import sql
from core.batches import batches
from core.words import counted
from scheduler import engine
from scheduler.engine.aging import effective_priorities
from scheduler.engine.plugins.fair_share import FairShareScheduler
from scheduler.models import Job, Pool
from scheduler.queries import snapshots
from scheduler.queries.snapshots import QueueCache, Stored
from scheduler.queries.valid_starts import valid_starts
from scheduler.services import changes, reasons, shares, timer, wakeups
from scheduler.services.site_plugins import site_plugins

log = logging.getLogger(__name__)

ROWS_PER_BATCH = 5000
"""Jobs are written in runs of neighbours, so that each page of the table is visited once."""


class StalePlan(Exception):
    """None of the plan may be committed. The text says why."""


@dataclass(frozen=True)
class Plan:
    pool: Pool
    cache: QueueCache
    seen: changes.Changes
    snapshot: engine.Snapshot
    decisions: engine.Decisions
    reason_rows: reasons.ReasonRows
    priorities: Sequence[int]
    """The effective priority of each job in the snapshot's queue."""
    fair_share: FairShareScheduler
    due_at: datetime | None


class Result(NamedTuple):
    """How many queued jobs a cycle decided on, and how many of those it started."""

    decided: int = 0
    started: int = 0


def run(pool_id: int, cache: QueueCache | None = None) -> Result:
    """Run one cycle."""
    began, result = time.monotonic(), Result()
    row = Pool.objects.filter(pk=pool_id)
    if (pool := row.first()) is None:
        return result
    try:
        plan = make_plan(pool, cache)
        result = Result(len(plan.snapshot.queue), commit(plan))
    except StalePlan as why:
        log.info("%s: a cycle was discarded: %s", pool.name, why)
        row.update(discarded_cycles=F("discarded_cycles") + 1)
        wakeups.wake_pool(pool_id)
    except Exception as error:
        log.exception("%s: the cycle failed", pool.name)
        row.update(cycle_error=f"{type(error).__name__}: {error}", due_at=timezone.now())
    took_s = time.monotonic() - began
    row.update(
        cycle_s=took_s, cycle_count=F("cycle_count") + 1, cycle_total_s=F("cycle_total_s") + took_s
    )
    return result


def make_plan(pool: Pool, cache: QueueCache | None = None) -> Plan:
    """Decide what starts, and why the rest waits. Nothing is locked or written."""
    cache, seen = cache or QueueCache(), changes.read(pool)
    if seen.settings:
        # They may have changed since the row was read. Its version must stay the older one.
        version = pool.version
        pool.refresh_from_db()
        pool.version = version
    cache.refresh(pool, seen.job_ids, reread_nodes=seen.settings or bool(seen.node_names))
    queue = cache.queue()
    snapshot = snapshots.build_snapshot(
        pool, timezone.now(), queue, cache.running(pool), cache.nodes
    )
    chain = pool.kind.chain(pool, site_plugins())
    decisions = engine.run_cycle(chain, snapshot)
    reason_rows = reasons.ReasonRows(pool, decisions.waits)
    priorities = effective_priorities(queue, snapshot.pool, snapshot.now)
    due_at = timer.due_at(pool, snapshot, decisions)
    return Plan(
        pool, cache, seen, snapshot, decisions, reason_rows, priorities, chain.fair_share, due_at
    )


def commit(plan: Plan) -> int:
    """Store the plan, less what has changed under it since, and return how many jobs started.

    Raises StalePlan if none of it holds.
    """
    pool, now = plan.pool, timezone.now()
    with transaction.atomic():
        as_read = Pool.objects.filter(pk=pool.pk, version=pool.version)
        cycled = {"cycled_at": now, "cycle_error": plan.decisions.error, "due_at": plan.due_at}
        if not as_read.update(version=F("version") + 1, **cycled):
            raise StalePlan("another cycle committed first")
        # That locked the pool, so the log now holds every change that the plan did not see.
        changes.discard(plan.seen)
        if (late := changes.read(pool)).settings:
            raise StalePlan("the pool's settings or quotas changed while it planned")

        written = _store_reasons(plan, skip=late.job_ids)
        planned = plan.decisions.starts
        starts = valid_starts(pool, plan.snapshot, planned, late.job_ids, late.node_names)
        if starts:
            pool.kind.start(pool, starts, now)
        if dropped := len(planned) - len(starts):
            log.info("%s: a change put off %s", pool.name, counted(dropped, "planned start"))
            changes.request_cycle(pool.pk)
        reasons.delete_unused(pool)
        if plan.fair_share.used:
            shares.record(pool, plan.fair_share.used, plan.fair_share.ranks)
    plan.cache.note_commit(written, started=starts)
    return len(starts)


def _store_reasons(plan: Plan, skip: Set[int]) -> dict[int, Stored]:
    """Write to the jobs whose reason or effective priority has changed, and return those."""
    reason_ids, stored = plan.reason_rows.save(), plan.cache.stored
    job_ids = [job.id for job in plan.snapshot.queue]
    wanted = zip(map(reason_ids.get, job_ids), plan.priorities, strict=True)
    changed = {
        job_id: values
        for job_id, values in zip(job_ids, wanted, strict=True)
        if values != stored[job_id] and job_id not in skip
    }
    for neighbours in batches(changed, ROWS_PER_BATCH):
        alike: defaultdict[tuple[int | None, int | None], list[int]] = defaultdict(list)
        for job_id in neighbours:
            (reason_id, priority), (_, old_priority) = changed[job_id], stored[job_id]
            # Setting the priority rewrites index entries, even if it is the same.
            alike[reason_id, None if priority == old_priority else priority].append(job_id)
        for (reason_id, new_priority), some in alike.items():
            columns = {} if new_priority is None else {"effective_priority": new_priority}
            sql.update_all(Job, some, reason_id=reason_id, **columns)
    return changed
