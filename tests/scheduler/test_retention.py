from datetime import timedelta

import pytest
from django.db.models import F

from scheduler.models import Attempt, Event, Job, JobArray, Submission
from scheduler.queries import logs
from scheduler.services import jobs, retention, submissions
from scheduler.services.job_spec import JobSpec
from tests.scheduler.builders import fresh, queue, submit

pytestmark = pytest.mark.django_db


def days_pass(days):
    dated = {Job: "finished_at", Attempt: "ended_at", Event: "at", Submission: "created_at"}
    for model, field in dated.items():
        model.objects.update(**{field: F(field) - timedelta(days=days)})
    retention.expire()


def kept():
    return set(Job.objects.all())


@pytest.fixture
def done(farm, node, owner):
    node.start(job := submit(farm, owner))
    node.sync(node.ended(job, output=b"hello"))
    return job


def test_unless_asked_nothing_expires(done):
    days_pass(10_000)
    assert (logs.read(fresh(done)), done.events.count()) == (b"hello", 3)


def test_output_then_events_then_the_job_go_each_in_its_time(settings, done, node):
    settings.SHUNTER_OUTPUT_DAYS, settings.SHUNTER_EVENT_DAYS, settings.SHUNTER_JOB_DAYS = 2, 4, 6
    days_pass(1)
    assert logs.read(fresh(done)) == b"hello"
    days_pass(2)
    assert logs.read(fresh(done)).startswith(b"[Its output has expired here. It may still be on n1")
    assert (done.events.count(), node.row.events.exists()) == (3, True)
    days_pass(2)
    assert (kept(), Event.objects.count()) == ({done}, 0)
    days_pass(2)
    assert kept() == set()


def test_an_active_job_keeps_all_of_its_own_and_the_jobs_that_it_awaits(
    settings, done, farm, node, owner
):
    settings.SHUNTER_OUTPUT_DAYS = settings.SHUNTER_EVENT_DAYS = settings.SHUNTER_JOB_DAYS = 1
    node.start(running := submit(farm, owner))
    node.sync(node.runs(running, b"so far"))
    waiting = queue(farm, owner, after=[done.pk], held=True)
    days_pass(2)
    assert kept() == {done, running, waiting}
    assert (logs.read(fresh(running)), running.events.count()) == (b"so far", 2)
    jobs.cancel(waiting, by=owner)
    days_pass(0)
    assert kept() == {running, waiting}


def test_a_lost_job_stays_while_its_node_may_return_with_it(settings, farm, node, owner):
    settings.SHUNTER_JOB_DAYS = 1
    node.start(job := submit(farm, owner))
    node.fall_silent()
    days_pass(2)
    assert kept() == {job}
    node.sync()
    days_pass(0)
    assert kept() == set()


def test_an_array_goes_whole_and_its_key_with_it(settings, lab, owner):
    settings.SHUNTER_JOB_DAYS = 1
    spec = JobSpec(pool=lab, array="0-1")
    submissions.submit([spec], by=owner, idempotency_key="k")
    for count, job in zip((2, 0), Job.objects.all(), strict=True):
        jobs.cancel(job, by=owner)
        days_pass(2)
        assert len(kept()) == count
    assert (JobArray.objects.count(), Submission.objects.count()) == (0, 0)
