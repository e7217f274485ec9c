"""What a cycle stores for a deep queue, and how little of it changes."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduler.models import Job, Reason
from scheduler.queries import blockers
from scheduler.queries.snapshots import QueueCache
from scheduler.services import cycles, jobs, pools, waits
from tests.scheduler.builders import fresh, lease_pool, queue

pytestmark = pytest.mark.django_db
DEEP = 120


@pytest.fixture
def pool(admin, monkeypatch):
    monkeypatch.setattr(waits, "MIN_JOBS_FOR_OWN_ROW", DEEP // 2)
    return pools.change(lease_pool(admin, "deep", cpus=4), by=admin, max_priority=9)


@pytest.fixture
def cycle(pool):
    """Runs a cycle of one worker, and returns the waiting jobs whose rows it changed."""
    cache = QueueCache()

    def run():
        rows = Job.objects.queued().values_list("pk", "reason", "effective_priority")
        before = set(rows.all())
        assert cycles.run(pool.pk, cache).decided
        return {pk for pk, *_ in set(rows.all()) - before}

    return run


def deep(pool, owner, **fields):
    return list(queue(pool, owner, array=f"1-{DEEP}", **fields).array.jobs.order_by("pk"))


def test_an_ending_that_changes_why_a_deep_queue_waits_leaves_its_rows(pool, cycle, admin, owner):
    pools.change(pool, by=admin, policy="backfill")
    holders = [queue(pool, owner, cpus=2, time_limit_s=60) for _ in range(2)]
    queue(pool, owner, cpus=4)
    small = deep(pool, owner, cpus=1, time_limit_s=3600)
    cycle()
    assert fresh(small[-1]).reason.code == "resources"
    jobs.finish(fresh(holders[0]), by=owner)
    assert cycle() == set()
    assert fresh(small[-1]).reason.code == "reservation"


def test_an_urgent_job_that_comes_and_goes_leaves_the_rows_behind_it(pool, cycle, admin, owner):
    holder = queue(pool, owner, cpus=4)
    waiting = deep(pool, owner, cpus=4)
    cycle()
    urgent = queue(pool, admin, cpus=4, priority=5)
    assert cycle() <= {urgent.pk, waiting[0].pk}  # The first that waits is decided by itself.
    assert blockers.blocker_ids(fresh(waiting[-1])) == [urgent.pk]
    jobs.finish(fresh(holder), by=owner)
    assert cycle() <= {waiting[0].pk}
    assert fresh(waiting[-1]).reason.code == "resources"


def test_all_of_a_large_tier_block_the_next_in_the_queues_order(pool, cycle, admin, owner):
    holder = queue(pool, owner, cpus=4, priority=2)
    above = [*deep(pool, owner, cpus=2, priority=1), *deep(pool, owner, cpus=3, priority=1)]
    jobs.hold(above.pop(5), by=owner)
    last = queue(pool, owner)
    cycle()
    ids, reason = [job.pk for job in above], fresh(last).reason
    assert (reason.blocked_by, reason.blocked_by_count) == (ids[: Reason.SHOWN], len(ids))
    assert blockers.blocker_ids(fresh(last)) == ids
    assert blockers.root_blockers(fresh(last)) == [holder.pk]


def test_a_job_that_waits_for_one_deep_in_the_queue_is_traced_to_what_runs(pool, cycle, owner):
    holder = queue(pool, owner, cpus=4)
    dependant = queue(pool, owner, after=[deep(pool, owner)[-1].pk])
    cycle()
    assert blockers.root_blockers(fresh(dependant)) == [holder.pk]


def test_after_an_ending_only_that_job_is_read(pool, cycle, owner):
    first, *_ = deep(pool, owner)
    cycle()
    cycle()
    jobs.finish(fresh(first), by=owner)
    with CaptureQueriesContext(connection) as captured:
        cycle()
    reads = [q["sql"] for q in captured if q["sql"].startswith('SELECT "scheduler_attempt"')]
    assert reads
    assert all(" IN (" in each for each in reads)
    assert Job.objects.running().count() == 4
