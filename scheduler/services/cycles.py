"""The live cycle: read what has changed, plan outside any transaction, check, and commit."""

import logging
import time
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from core.words import counted
from scheduler import engine
from scheduler.engine.classes import Front
from scheduler.engine.cycle import run_by_class
from scheduler.engine.plugins.fair_share import FairShareScheduler
from scheduler.models import Pool
from scheduler.queries.snapshots import QueueCache
from scheduler.queries.valid_starts import valid_starts
from scheduler.services import changes, preemptions, reasons, shares, timer, wakeups
from scheduler.services.site_plugins import site_plugins
from scheduler.services.waits import Waits

log = logging.getLogger(__name__)


class StalePlan(Exception):
    """None of the plan may be committed. The text says why."""


@dataclass(frozen=True)
class Plan:
    pool: Pool
    cache: QueueCache
    seen: changes.Changes
    snapshot: engine.Snapshot
    decisions: engine.Decisions
    waits: Waits
    fair_share: FairShareScheduler
    due_at: datetime | None
    promised: list[int]
    """The jobs that had a promise before this cycle."""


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
        result = Result(len(plan.cache.queue.jobs), commit(plan))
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
    cache.refresh(
        pool,
        seen.job_ids,
        reread_nodes=seen.settings or bool(seen.node_names),
        reread_running=seen.unnamed or not seen.entry_ids,
    )
    snapshot, chain = cache.snapshot(pool, timezone.now()), cache.chain(pool, site_plugins())
    cache.unchecked.update(cache.queue.classify(snapshot, chain.distinctions(snapshot)))
    decisions = run_by_class(chain, snapshot, front := Front(cache.queue))
    waits = Waits(pool, cache, front, decisions.waits)
    due_at = timer.due_at(pool, snapshot, front, decisions)
    promised = [job.id for job in front.jobs if job.promise]
    return Plan(pool, cache, seen, snapshot, decisions, waits, chain.fair_share, due_at, promised)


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

        written = plan.waits.store(skip=late.job_ids)
        queue, planned = plan.cache.queue.jobs, plan.decisions.starts
        starts = valid_starts(pool, plan.snapshot, queue, planned, late.job_ids, late.node_names)
        if starts:
            pool.kind.start(pool, starts, now)
        if dropped := len(planned) - len(starts):
            log.info("%s: a change put off %s", pool.name, counted(dropped, "planned start"))
            changes.request_cycle(pool.pk)
        if (plan.promised or plan.decisions.promises) and not plan.decisions.error:
            preemptions.let_lapse(pool, plan.promised, plan.decisions)
            if not dropped:
                preemptions.begin(pool, plan.snapshot, queue, plan.decisions, late)
        reasons.delete_unused(pool)
        if plan.fair_share.used:
            shares.record(pool, plan.fair_share.used, plan.fair_share.ranks)
    plan.cache.note_commit(*written, started=starts)
    return len(starts)
