"""The live cycle: read a snapshot, plan outside any transaction, commit by compare-and-set."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone

from core.batches import batches
from scheduler import engine
from scheduler.engine.aging import effective_priorities
from scheduler.engine.plugins.fair_share import FairShareScheduler
from scheduler.engine.policies import PoolChain, SlurmChain
from scheduler.models import Attempt, Event, EventKind, Job, JobState, Node, Pool
from scheduler.queries import snapshots
from scheduler.services import handovers, profiles, reasons, shares, wakeups
from scheduler.services.site_plugins import site_plugins
from topology.fabric.hostlist import fold

log = logging.getLogger(__name__)
NEIGHBOURS = 5000
"""Rows are written in runs of so many, so that each page of the table is visited once."""


class StalePlan(Exception):
    """The pool changed while the cycle thought."""


@dataclass(frozen=True)
class Plan:
    pool: Pool
    decisions: engine.Decisions
    drafts: reasons.ReasonRows
    queue: Sequence[engine.Job]
    priorities: Sequence[int]
    memory: snapshots.QueueCache
    fairness: FairShareScheduler


def run(pool_id: int, memory: snapshots.QueueCache | None = None) -> int:
    """Returns how many queued jobs it decided on."""
    if (pool := Pool.objects.filter(pk=pool_id).first()) is None:
        return 0
    try:
        commit(plan := make_plan(pool, memory))
        return len(plan.queue)
    except StalePlan:
        wakeups.wake_pool(pool_id)
    except Exception as error:
        log.exception("%s: the cycle failed", pool.name)
        Pool.objects.filter(pk=pool_id).update(cycle_error=f"{type(error).__name__}: {error}")
    return 0


def make_plan(pool: Pool, memory: snapshots.QueueCache | None = None) -> Plan:
    """The pool must have been read before anything else, for its version to vouch for the rest."""
    memory, now = memory or snapshots.QueueCache(), timezone.now()
    queue = memory.queue(pool)
    snapshot = snapshots.build_snapshot(pool, now, queue, memory.running(pool), memory.nodes(pool))
    decisions = engine.run_cycle(chain := _chain(pool), snapshot)
    priorities = effective_priorities(queue, snapshot.pool, snapshot.now)
    drafts = reasons.ReasonRows(pool, decisions.waits)
    return Plan(pool, decisions, drafts, queue, priorities, memory, chain.policy.shares)


def _chain(pool: Pool) -> PoolChain | SlurmChain:
    if pool.is_slurm:
        window = 0 if pool.read_only else pool.max_pending
        return SlurmChain(window, handovers.waiting(pool), site_plugins())
    return PoolChain(pool.policy, site_plugins())


def commit(plan: Plan) -> None:
    written = _write(plan)
    plan.memory.note_commit(plan.pool, written, plan.decisions.starts)


@transaction.atomic
def _write(plan: Plan) -> dict[int, snapshots.Stored]:
    pool, now = plan.pool, timezone.now()
    unchanged = Pool.objects.filter(pk=pool.pk, version=pool.version)
    if not unchanged.update(
        version=F("version") + 1, cycled_at=now, cycle_error=plan.decisions.error
    ):
        raise StalePlan
    # Submissions and edits of other jobs leave the version alone, so they cannot starve a cycle.
    written = _explain(plan)
    if plan.decisions.starts and pool.is_slurm:
        handovers.begin(pool, _still_wanted(plan))
    elif plan.decisions.starts:
        _start(plan, now)
    reasons.delete_unused(pool)
    if plan.fairness.used:
        shares.record(pool, plan.fairness.used, plan.fairness.ranks)
    return written


def _explain(plan: Plan) -> dict[int, snapshots.Stored]:
    """Write to the jobs whose reason or priority has changed, and return those."""
    reason_ids, stored = plan.drafts.save(), plan.memory.stored
    ids = [job.id for job in plan.queue]
    fresh = zip(map(reason_ids.get, ids), plan.priorities, strict=True)
    changed = {n: values for n, values in zip(ids, fresh, strict=True) if values != stored[n]}

    # The ORM would spend seconds on building these. `+ 0` keeps SQLite off the pool's index.
    as_seen = f"pool_id + 0 = %s AND last_edit <= %s AND state = '{JobState.QUEUED}'"
    with connection.cursor() as cursor:
        for neighbours in batches(changed, NEIGHBOURS):
            alike: defaultdict[tuple[int | None, ...], list[int]] = defaultdict(list)
            for job_id in neighbours:
                # Setting the priority rewrites an index entry, even if it is the same.
                values = changed[job_id]
                alike[values[:1] if values[1] == stored[job_id][1] else values].append(job_id)
            for written, job_ids in alike.items():
                columns = ", ".join(["reason_id = %s", "effective_priority = %s"][: len(written)])
                cursor.execute(
                    f"UPDATE {Job._meta.db_table} SET {columns} "
                    f"WHERE id IN ({', '.join(map(str, job_ids))}) AND {as_seen}",
                    [*written, plan.pool.pk, plan.pool.edit_count],
                )
    return changed


def _still_wanted(plan: Plan) -> dict[int, int]:
    """The planned starts and their tries, less the jobs that were cancelled, held or moved.

    An edited job may still outrank those after it, so they all wait for the next cycle.
    """
    in_line = Job.objects.queued().filter(pool=plan.pool, held=False)
    rows = {
        row.pk: row
        for batch in batches(plan.decisions.starts)
        for row in in_line.filter(pk__in=batch).values_list(
            "pk", "last_edit", "try_number", named=True
        )
    }
    left = (rows[job_id] for job_id in plan.decisions.starts if job_id in rows)
    unedited = takewhile(lambda row: row.last_edit <= plan.pool.edit_count, left)
    return {row.pk: row.try_number for row in unedited}


def _start(plan: Plan, now: datetime) -> None:
    as_seen = Job.objects.queued().filter(pool=plan.pool, last_edit__lte=plan.pool.edit_count)
    tries = _still_wanted(plan)
    starts = {job_id: plan.decisions.starts[job_id] for job_id in tries}
    for batch in batches(starts):
        starting = as_seen.filter(pk__in=batch)
        if starting.update(state=JobState.RUNNING, started_at=now, reason=None) != len(batch):
            raise StalePlan

    names = {place.node for places in starts.values() for place in places}
    nodes: dict[str, Node] = {
        node.name: node
        for batch in batches(names)
        for node in plan.pool.nodes.filter(name__in=batch)
    }
    sluids = {} if plan.pool.is_lease else profiles.sluids_for(starts, now)
    profiles.begin(sluids, now)
    Attempt.objects.bulk_create(
        Attempt(
            job_id=job_id,
            sluid=sluids.get(job_id, ""),
            try_number=tries[job_id],
            started_at=now,
            rank=rank,
            node=nodes[name],
            node_name=name,
            gpus=list(gpus),
        )
        for job_id, places in starts.items()
        for rank, (name, gpus) in enumerate(places)
    )
    verb = "Granted" if plan.pool.is_lease else "Started"
    Event.objects.bulk_create(
        Event(
            job_id=job_id,
            at=now,
            kind=EventKind.STARTED,
            text=f"{verb} on {fold(place.node for place in places)}",
        )
        for job_id, places in starts.items()
    )
    wakeups.wake_nodes(nodes.values())
