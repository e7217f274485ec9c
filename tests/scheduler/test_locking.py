"""Lock orders, on PostgreSQL. SQLite has one writer at a time, and cannot deadlock."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from scheduler.models import Attempt, Job, Pool
from scheduler.services import arrays, cycles, nodes, pools
from scheduler.services.locks import lock_pools, locked_node
from tests.scheduler.builders import queue
from tests.support.waiting import until

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer at a time"),
]


@pytest.fixture
def running(farm, node, owner):
    queue(farm, owner, array="0-1")
    cycles.run(farm.pk)
    jobs = list(Job.objects.order_by("pk"))
    node.sync(*map(node.runs, jobs))
    return jobs


def report(node, *attempts):
    try:
        return node.sync(*attempts)
    finally:
        connection.close()


def someone_waits():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
        return cursor.fetchone()[0]


def test_a_report_does_not_deadlock_with_the_cancel_of_an_array(farm, node, owner, running):
    printing = [node.runs(job, b"output") for job in running]
    with ThreadPoolExecutor() as other:
        with transaction.atomic():
            # The cancel has got as far as the second attempt, and will come to the first next.
            lock_pools(farm.pk)
            Attempt.objects.select_for_update().get(job=running[1])
            orders = other.submit(report, node, *printing)
            until(someone_waits, "the report to wait")
            arrays.cancel(running[0].array, by=owner)
        assert [(each["stop"], each["output_size"]) for each in orders.result()] == [(True, 6)] * 2


def test_a_report_of_output_does_not_wait_for_a_long_commit(farm, node, running):
    printing = [node.runs(job, b"output") for job in running]
    with ThreadPoolExecutor() as other, transaction.atomic():
        lock_pools(farm.pk)
        assert len(other.submit(report, node, *printing).result(timeout=60)) == 2


def test_deleting_a_pool_does_not_deadlock_with_a_change_of_its_node(farm, node, admin):
    def delete():
        try:
            pools.delete(farm, by=admin)
        finally:
            connection.close()

    with ThreadPoolExecutor() as other:
        with locked_node(node.row) as locked:
            deleting = other.submit(delete)
            until(someone_waits, "the deletion to wait")
            nodes.drain(locked, by=admin)
        deleting.result()
    assert not Pool.objects.exists()
