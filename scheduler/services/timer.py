"""Wakes the pools that no change will wake, so that one in which nothing happens costs nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Q
from django.utils import timezone

from scheduler import engine
from scheduler.engine.classes import Front
from scheduler.engine.conditions import ACTIVE
from scheduler.engine.due import next_due
from scheduler.models import Job, Pool, PoolChange
from scheduler.services import changes, wakeups
from topology.models import Revision

MAX_IDLE_S = 600
"""A pool with a queue cycles at least this often, in case its rows were edited by hand."""
IDLE_PER_CYCLE = 10
"""The timer waits this many times the last cycle's length, so that the worker has time left."""
SHARE_OF_TICK = 0.25
"""How much of the worker's time the timer may ask for. Pools beyond it wait for the next tick."""


def due_at(
    pool: Pool, snapshot: engine.Snapshot, front: Front, decisions: engine.Decisions
) -> datetime | None:
    """Return when the pool needs its next cycle if nothing is added to its change log."""
    if not (decisions.waits or decisions.error):
        return None
    # A job may wait for just the start of another, and this cycle read the states before it.
    started_awaited = not snapshot.awaited.keys().isdisjoint(decisions.starts)
    is_soon = decisions.error or started_awaited or _must_be_polled(pool, snapshot, front)
    # The oldest job of each class is the next of them to age.
    after = replace(snapshot, queue=front.jobs, running=_running_after(snapshot, front, decisions))
    wait_s = 0 if is_soon else next_due(after) - snapshot.now
    return datetime.fromtimestamp(snapshot.now + min(wait_s, MAX_IDLE_S), UTC)


def _running_after(
    snapshot: engine.Snapshot, front: Front, decisions: engine.Decisions
) -> Sequence[engine.Running]:
    """Return what runs once the cycle's starts are made, where that decides when it is due."""
    if not snapshot.pool.preemption:
        return ()
    jobs, now = front.queue.jobs, snapshot.now
    started = (engine.Running(jobs[pk], places, now) for pk, places in decisions.starts.items())
    return [*snapshot.running, *started]


def _must_be_polled(pool: Pool, snapshot: engine.Snapshot, front: Front) -> bool:
    """Whether its decisions rest on something that changes without a word to the pool.

    That is an outside system, a site's plugin, a dataset's file, or a job in another pool.
    """
    if not pool.kind.places_jobs or settings.SHUNTER_PLUGINS:
        return True
    if any(job.dataset for job in front.jobs):
        return True
    if not (awaited := {pk for pk, each in snapshot.awaited.items() if each.state in ACTIVE}):
        return False
    return bool(awaited - front.queue.jobs.keys() - {each.job.id for each in snapshot.running})


def wake_due_pools() -> None:
    """Wake the pools that have fallen due, and those with a change whose wake-up was lost."""
    now, budget_s = timezone.now(), SHARE_OF_TICK * settings.SHUNTER_TICK_S
    due = Pool.objects.filter(Q(due_at__lte=now) | Q(pk__in=PoolChange.objects.values("pool")))
    for pool in sorted(due, key=lambda pool: min(pool.due_at or now, now)):
        idle = timedelta(seconds=IDLE_PER_CYCLE * min(pool.cycle_s, 3))
        if budget_s > 0 and (pool.cycled_at is None or pool.cycled_at + idle < now):
            wakeups.wake_pool(pool.pk)
            budget_s -= pool.cycle_s


class SiteWatcher:
    """Notices changes of users, groups and topologies, which are written outside the scheduler."""

    def __init__(self) -> None:
        self._seen: list[set[object]] = []

    def wake_pools_if_changed(self) -> None:
        """Wake each pool that has a queue. The first call always does, as after an upgrade."""
        if Job.objects.queued().exists() and (found := list(map(set, _site_rows()))) != self._seen:
            for pool in filter(Pool.has_a_queue, Pool.objects.all()):
                changes.request_cycle(pool.pk)
            self._seen = found


def _site_rows() -> Iterable[Iterable[object]]:
    rights = ("username", "is_active", "is_staff", "is_superuser", "unix_account__name")
    yield User.objects.values_list(*rights)
    yield User.groups.through.objects.values_list("user", "group", "group__name")
    yield Revision.objects.filter(topology__in=Pool.objects.values("topology")).values_list("pk")
