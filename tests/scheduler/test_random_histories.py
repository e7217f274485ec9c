"""Whatever happens, in whatever order, the life cycle's and the cycle's promises hold."""

import copy
from contextlib import suppress
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Sum
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from core.errors import REFUSALS
from scheduler.engine import order
from scheduler.models import Attempt, Job, UnixAccount
from scheduler.queries import blockers, snapshots
from scheduler.services import attempts, changes, cycles, jobs, nodes, pools, reruns, shares
from tests.scheduler.builders import (
    FakeNode,
    assert_histories_are_whole,
    fresh,
    queue,
    time_passes,
)

pytestmark = pytest.mark.django_db


class World:
    """A pool of two nodes. Each public method is a step, which takes any number as its choice."""

    def __init__(self, pool, admin, users):
        self.pool, self.admin, self.users = pool, admin, users
        self.nodes = [FakeNode(pool, name) for name in ("n1", "n2")]
        self.cache, self.plan = snapshots.QueueCache(), None
        for n in range(5):
            self.submit(n)
        self.cycle(0)

    def submit(self, n):
        asked = {"nodes": 1 + (n % 5 == 3), "cpus": 1 + n % 2, "retries": n % 3 // 2}
        if n % 4 == 2:
            asked |= {"after": [self._job(n).pk], "after_outcome": ("any", "failure")[n % 8 // 4]}
        queue(self.pool, self.users[n % 2], timedelta(days=n % 3), priority=n % 7 // 5, **asked)

    def cycle(self, n):
        self.commit(n)
        cycles.run(self.pool.pk, self.cache if n % 6 else None)  # Now and then by another worker.

    def begin_plan(self, n):
        self.commit(n)
        self.plan = cycles.make_plan(fresh(self.pool), self.cache)

    def commit(self, n):
        plan, self.plan = self.plan, None
        if plan:
            with suppress(cycles.StalePlan):
                cycles.commit(plan)

    def report(self, n):
        """Of all that the node has, the first ends, runs on, or has vanished."""
        node = self.nodes[n % 2]
        running = {"ending": None, "output_offset": 0, "output": ""}
        unsettled = node.row.attempts.unsettled()
        reports = [running | {"id": each.key.hex} for each in unsettled]
        if reports and (fate := n // 2 % 4) < 2:
            outcome = "cancelled" if unsettled[0].stop_cause else ("succeeded", "failed")[fate]
            ending = {"outcome": outcome, "exit_code": fate, "signal": None, "detail": ""}
            reports[0]["ending"] = ending | {"at": 1000.0}
        node.sync(*reports[n // 2 % 4 == 3 :])

    def fall_silent(self, n):
        self.nodes[n % 2].fall_silent()

    def wait(self, n):
        self.commit(n)
        time_passes(hours=2)
        self.cache = snapshots.QueueCache()  # The times were changed behind its back.
        attempts.finalize_old_losses()

    def act(self, n):
        job = self._job(n)
        (jobs.cancel, jobs.hold, jobs.release, reruns.resubmit)[n % 4](job, by=job.owner)

    def edit(self, n):
        jobs.change(
            self._job(n), by=self.admin, **({"cpus": 2}, {"priority": 3}, {"name": "x"})[n % 3]
        )

    def drain(self, n):
        (nodes.drain, nodes.resume)[n // 2 % 2](self.nodes[n % 2].row, by=self.admin)

    def change_owner(self, n):
        UnixAccount.objects.get_or_create(user=self.users[n % 2], name=f"account{n % 2}")
        User.objects.filter(pk=self.users[0].pk).update(is_active=n % 3 > 0)

    def _job(self, n):
        every = list(Job.objects.order_by("pk"))
        return every[n // 4 % len(every)]


NAMES = [name for name in vars(World) if not name.startswith("_")] + ["report", "cycle"] * 2
STEPS = st.lists(st.tuples(st.sampled_from(NAMES), st.integers(0, 63)), min_size=12, max_size=30)


def check_the_cache_against_a_cold_one(world):
    def contents(cache):
        cache.refresh(
            pool,
            seen.job_ids,
            reread_nodes=seen.settings or bool(seen.node_names),
            reread_running=seen.unnamed,
        )
        return cache.queue.oldest_first(), cache.running, cache.nodes, cache.stored

    pool = fresh(world.pool)
    seen = changes.read(pool)
    assert contents(copy.deepcopy(world.cache)) == contents(snapshots.QueueCache())


def check_what_is_stored_against_a_cold_cycle(world):
    def stored_after_a_cycle(cache):
        with transaction.atomic():
            cycles.commit(cycles.make_plan(fresh(world.pool), cache))
            said = ("message", "blocked_by", "queued_blockers", "running_blockers")
            columns = ("state", "effective_priority", *(f"reason__{name}" for name in said))
            found = list(Job.objects.order_by("pk").values_list(*columns))
            transaction.set_rollback(True)
        return found

    assert stored_after_a_cycle(copy.deepcopy(world.cache)) == stored_after_a_cycle(None)


def check_dependants_started_after_final_endings():
    for job in Job.objects.exclude(after=[]).filter(events__kind="started"):
        ending = Job.objects.get(pk=job.after[0]).events.get(final=True)
        assert ending.pk < job.events.filter(kind="started").first().pk


def check_the_sql_order_against_the_engines(pool):
    plan = cycles.make_plan(pool := fresh(pool))
    cycles.commit(plan)
    listed = list(pool.jobs.in_line().in_queue_order(pool))
    snapshot = plan.snapshot
    in_order = order.sort(
        snapshots.of_jobs(listed), snapshot.pool, snapshot.now, plan.fair_share.ranks
    )
    assert [job.pk for job in listed] == [job.id for job in in_order]
    assert list(map(blockers.position, listed)) == list(range(1, len(listed) + 1))


def check_usage_against_a_recount(pool):
    """Only where no attempt was reported on after its try was charged."""
    if Attempt.objects.exclude(stop_cause="").exists():
        return
    charged = pool.shares.aggregate(total=Sum("settled", default=0))["total"]
    shares.recount(fresh(pool))
    recounted = pool.shares.aggregate(total=Sum("settled", default=0))["total"]
    assert recounted == pytest.approx(charged, rel=0.1, abs=1)


@pytest.mark.parametrize("policy", ["strict", "backfill", "fcfs"])
@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(steps=STEPS)
def test_promises_hold_through_any_history(farm, admin, owner, outsider, policy, steps):
    with transaction.atomic():
        pools.change(farm, by=admin, policy=policy, fair_share=True)
        world = World(farm, admin, [owner, outsider])
        for name, choice in steps:
            with suppress(*REFUSALS):
                getattr(world, name)(choice)
            if not world.plan:
                check_the_cache_against_a_cold_one(world)
        world.commit(0)
        check_what_is_stored_against_a_cold_cycle(world)
        held = Attempt.objects.open().current().values("node").annotate(cpus=Sum("job__cpus"))
        assert all(each["cpus"] <= 2 for each in held)
        assert_histories_are_whole()
        check_dependants_started_after_final_endings()
        check_the_sql_order_against_the_engines(farm)
        check_usage_against_a_recount(farm)
        transaction.set_rollback(True)
