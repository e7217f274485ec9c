"""The live cycle: read a snapshot, think outside any transaction, commit by compare-and-set."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from core.batches import batches
from scheduler import engine, profiles, snapshots
from scheduler.engine.aging import effective_priority
from scheduler.engine.plugins.fair_share import FairShareScheduler
from scheduler.engine.policies import PoolChain
from scheduler.models import Attempt, Event, EventKind, Job, JobState, Node, Pool
from scheduler.plugins import site_plugins
from scheduler.services import reasons, shares, wakeups
from topology.fabric.hostlist import fold

log = logging.getLogger(__name__)

FEW = 50


class Outdated(Exception):
    """The pool changed while the cycle thought."""


@dataclass(frozen=True)
class Plan:
    pool: Pool
    decisions: engine.Decisions
    drafts: reasons.Drafts
    stored: snapshots.Stored
    priorities: Mapping[int, int]
    fairness: FairShareScheduler


def run(pool_id: int, memory: snapshots.Memory | None = None) -> int:
    """Returns how many queued jobs it decided on."""
    if (pool := Pool.objects.filter(pk=pool_id).first()) is None:
        return 0
    try:
        commit(plan := think(pool, memory))
        return len(plan.stored)
    except Outdated:
        wakeups.wake_pool(pool_id)
    except Exception as error:
        log.exception("%s: the cycle failed", pool.name)
        Pool.objects.filter(pk=pool_id).update(cycle_error=f"{type(error).__name__}: {error}")
    return 0


def think(pool: Pool, memory: snapshots.Memory | None = None) -> Plan:
    """The pool must have been read before anything else, for its version to vouch for the rest."""
    memory, now = memory or snapshots.Memory(), timezone.now()
    queue, stored = memory.queue(pool)
    snapshot = snapshots.around(pool, now, queue, memory.running(pool))
    decisions = engine.run_cycle(chain := PoolChain(pool.policy, site_plugins()), snapshot)
    priorities = {job.id: effective_priority(job, snapshot.pool, snapshot.now) for job in queue}
    drafts = reasons.Drafts(pool, decisions.waits)
    return Plan(pool, decisions, drafts, stored, priorities, chain.policy.shares)


@transaction.atomic
def commit(plan: Plan) -> None:
    pool, now = plan.pool, timezone.now()
    unchanged = Pool.objects.filter(pk=pool.pk, version=pool.version)
    if not unchanged.update(
        version=F("version") + 1, cycled_at=now, cycle_error=plan.decisions.error
    ):
        raise Outdated
    # Submissions and edits of other jobs leave the version alone, so they cannot starve a cycle.
    as_seen = Job.objects.queued().filter(pool=pool, last_edit__lte=pool.edit_count)
    _explain(plan, as_seen)
    if plan.decisions.starts:
        _start(plan, as_seen, now)
    reasons.delete_unused(pool)
    if plan.fairness.used:
        shares.record(pool, plan.fairness.used, plan.fairness.ranks)


def _explain(plan: Plan, as_seen: QuerySet[Job]) -> None:
    reason_ids = {job_id: row.pk for job_id, row in plan.drafts.save().items()}
    changed: defaultdict[tuple[int | None, int], list[int]] = defaultdict(list)
    for job_id, priority in plan.priorities.items():
        stored = plan.stored[job_id]
        if (fresh := (reason_ids.get(job_id, stored[0]), priority)) != stored:
            changed[fresh].append(job_id)
    singly = []
    for values, job_ids in changed.items():
        if len(job_ids) < FEW:
            singly += [(*values, job_id, plan.pool.pk, plan.pool.edit_count) for job_id in job_ids]
            continue
        for batch in batches(job_ids):
            as_seen.filter(pk__in=batch).update(reason_id=values[0], effective_priority=values[1])
    # With a priority for each job, the ORM would spend seconds on building these.
    with connection.cursor() as cursor:
        cursor.executemany(
            f"UPDATE {Job._meta.db_table} SET reason_id = %s, effective_priority = %s "
            f"WHERE id = %s AND pool_id = %s AND last_edit <= %s AND state = '{JobState.QUEUED}'",
            singly,
        )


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


def _start(plan: Plan, as_seen: QuerySet[Job], now: datetime) -> None:
    tries = _still_wanted(plan)
    starts = {job_id: plan.decisions.starts[job_id] for job_id in tries}
    for batch in batches(starts):
        starting = as_seen.filter(pk__in=batch)
        if starting.update(state=JobState.RUNNING, started_at=now, reason=None) != len(batch):
            raise Outdated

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
