"""Submitting, cycling and reporting cost a fixed number of queries, however many jobs there are."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduler.models import Job
from scheduler.queries.snapshots import QueueCache
from scheduler.services import arrays, cycles
from tests.scheduler.builders import FakeNode, queue
from tests.support.api import Api

pytestmark = [pytest.mark.django_db, pytest.mark.parametrize("count", [1, 20])]


def queries(work):
    """Count the statements, less savepoints and the reserving of ids that only PostgreSQL needs."""
    with CaptureQueriesContext(connection) as captured:
        work()
    return sum(not ("SAVEPOINT" in each["sql"] or "nextval" in each["sql"]) for each in captured)


@pytest.fixture
def node(farm, owner):
    """A large node. One job has been through it, so the pool has its counters."""
    node, job = FakeNode(farm, "n1", cpus=20), queue(farm, owner)
    cycles.run(farm.pk)
    node.sync(node.ended(job))
    return node


@pytest.fixture
def running(farm, node, owner, count):
    queue(farm, owner, array=f"1-{count}")
    cycles.run(farm.pk)
    return list(Job.objects.running())


def test_a_submission(node, owner, count):
    api = Api(owner)
    assert queries(lambda: api.post("jobs/", [{"pool": "farm", "command": "true"}] * count)) <= 11
    assert Job.objects.queued().count() == count


def test_a_cycle_that_starts_jobs(farm, node, owner, count):
    cycles.run(farm.pk, cache := QueueCache())
    queue(farm, owner, array=f"1-{count}")
    assert queries(lambda: cycles.run(farm.pk, cache)) <= 25
    assert Job.objects.running().count() == count


def test_a_cycle_in_which_nothing_has_changed(farm, node, owner, count):
    queue(farm, owner, array=f"1-{count + 1}", cpus=20)
    for _ in range(2):
        cycles.run(farm.pk, cache := QueueCache())
    assert queries(lambda: cycles.run(farm.pk, cache)) <= 13


def test_a_report_that_fetches_specs(node, running):
    assert queries(node.sync) <= 9


def test_a_report_of_running_jobs(node, running):
    node.sync(*(reports := [node.runs(job) for job in running]))
    assert queries(lambda: node.sync(*reports)) <= 6


def test_a_report_of_endings(node, running):
    reports = [node.ended(job) for job in running]
    assert queries(lambda: node.sync(*reports)) <= 15
    assert not Job.objects.active().exists()


def test_cancelling_an_array(running, owner):
    array = running[0].array
    assert queries(lambda: arrays.cancel(array, by=owner)) <= 14


@pytest.mark.parametrize(("path", "budget"), [("/", 39), ("/jobs/", 15), ("/pools/farm/", 37)])
def test_a_page_of_arrays_and_dependencies(farm, node, running, owner, browse, count, path, budget):
    node.sync(*(node.ended(job, "failed", 1, b"oops") for job in running))
    for _ in range(count):
        queue(farm, owner, after=[queue(farm, owner, array="1-3%1").pk])
    cycles.run(farm.pk)
    client = browse(owner)
    assert queries(lambda: client.get(path)) <= budget
