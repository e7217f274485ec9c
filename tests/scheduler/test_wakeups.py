from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from celery import current_app
from django.contrib.auth.models import User
from django.core.cache import cache
from django.db import connection, transaction
from django.utils import timezone

from scheduler import tasks
from scheduler.models import Job, Node, Pool, Wakeup
from scheduler.services import cycles, jobs, locks, timer
from scheduler.services.turns import Turns
from tests.scheduler.builders import fresh, queue
from tests.support.api import Api
from tests.support.waiting import until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def messages(lab, node):
    """Takes the names of the tasks that wait in a queue of the real folder broker."""
    with current_app.connection_for_read() as broker:

        def take(queue="cycles"):
            waiting = iter(lambda: broker.default_channel.basic_get(queue, no_ack=True), None)
            return [message.headers["task"] for message in waiting]

        for pool in (lab, node.row.pool):
            tasks.cycle(pool.pk)
        take()
        take(node.row.queue)
        yield take


def test_many_submissions_make_one_wake_up(messages, lab, owner):
    api = Api(owner)
    api.post("jobs/", [{"pool": "lab"}] * 500)
    for _ in range(20):
        api.post("jobs/", {"pool": "lab"})
    assert messages() == ["scheduler.cycle"]
    tasks.cycle(lab.pk)
    queue(lab, owner)
    assert messages() == ["scheduler.cycle"]


def test_nothing_is_sent_before_commit(messages, lab, owner):
    with transaction.atomic():
        queue(lab, owner)
        assert messages() == []
    assert messages() == ["scheduler.cycle"]


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer at a time")
def test_a_submission_does_not_wait_for_a_long_commit(messages, lab, owner):
    def submit_impatiently():
        try:
            connection.cursor().execute("SET lock_timeout = '1s'")
            queue(lab, owner)
        finally:
            connection.close()

    with transaction.atomic(), ThreadPoolExecutor() as other:
        locks.lock_pools(lab.pk)
        other.submit(submit_impatiently).result()
    assert messages() == ["scheduler.cycle"]


def test_a_doubled_message_runs_one_cycle(messages, lab, owner):
    queue(lab, owner)
    tasks.cycle(lab.pk)
    version = fresh(lab).version
    tasks.cycle(lab.pk)
    assert fresh(lab).version == version


def test_the_tick_makes_up_for_a_lost_message(messages, lab, owner):
    job = queue(lab, owner)
    messages()
    Wakeup.objects.update(sent_at=timezone.now() - timedelta(minutes=1))
    for wanted in (["scheduler.cycle"], []):
        tasks.tick()
        assert messages() == wanted
    tasks.cycle(lab.pk)
    assert fresh(job).state == "running"


@pytest.fixture
def waiting(messages, lab, owner):
    """A job that waits for the lab's only holder, in a pool that the timer has seen."""
    queue(lab, owner, cpus=4)
    job = queue(lab, owner)
    tasks.tick()
    tasks.cycle(lab.pk)
    Pool.objects.update(cycle_s=0)
    messages()
    return job


def test_a_pool_that_only_waits_is_not_woken_until_it_is_due(messages, lab, waiting):
    tasks.tick()
    assert messages() == []
    assert fresh(lab).due_at <= timezone.now() + timedelta(seconds=timer.MAX_IDLE_S)
    Pool.objects.filter(pk=lab.pk).update(due_at=timezone.now())
    tasks.tick()
    assert messages() == ["scheduler.cycle"]


def test_a_pool_is_due_at_a_jobs_not_before_time(messages, lab, owner):
    job = queue(lab, owner, not_before=timezone.now() + timedelta(seconds=20))
    tasks.cycle(lab.pk)
    assert abs(fresh(lab).due_at - job.not_before) < timedelta(milliseconds=1)
    jobs.cancel(job, by=owner)
    tasks.cycle(lab.pk)
    assert fresh(lab).due_at is None


def test_a_pool_that_waits_for_a_job_in_another_stays_due(messages, lab, farm, owner):
    queue(lab, owner, after=[queue(farm, owner).pk])
    tasks.cycle(lab.pk)
    assert fresh(lab).due_at <= timezone.now()


def test_the_tick_makes_up_for_a_crash_between_a_commit_and_its_wake_up(messages, waiting, owner):
    jobs.cancel(Job.objects.get(state="running"), by=owner)
    Wakeup.objects.all().delete()
    messages()
    tasks.tick()
    assert messages() == ["scheduler.cycle"]
    tasks.cycle(waiting.pool_id)
    assert fresh(waiting).state == "running"


@pytest.mark.parametrize(
    "change",
    [
        lambda user: User.objects.filter(pk=user.pk).update(is_active=False),
        lambda user: user.groups.create(name="vision"),
    ],
)
def test_a_change_of_a_users_rights_wakes_the_pools_that_wait(messages, waiting, owner, change):
    change(owner)
    tasks.tick()
    assert messages() == ["scheduler.cycle"]


def test_a_start_wakes_its_node_and_an_ending_wakes_the_pool(messages, farm, node, owner):
    job = queue(farm, owner)
    tasks.cycle(farm.pk)
    assert messages(node.row.queue) == ["node.wake"]
    messages()
    node.sync(node.ended(job))
    assert messages() == ["scheduler.cycle"]


def test_a_node_without_a_broker_is_sent_nothing(messages, farm, node, owner):
    node.sync(listens=False)
    queue(farm, owner)
    cycles.run(farm.pk)
    assert messages(node.row.queue) == []


def test_a_broken_broker_does_not_fail_a_submission(messages, monkeypatch, owner, caplog):
    def refuse(*args, **kwargs):
        raise OSError("no room")

    monkeypatch.setattr("shunter.common.broker.FolderChannel._put", refuse)
    monkeypatch.setattr("core.broker._paused_until", 0)
    assert Api(owner).post("jobs/", {"pool": "lab"}).status_code == 201
    assert "Cannot send a wake-up" in caplog.text


def test_a_node_is_woken_again_until_it_has_been_told_of_its_job(messages, node, owner):
    queue(node.row.pool, owner)
    cycles.run(node.row.pool_id)
    assert messages(node.row.queue) == ["node.wake"]
    tasks.tick()
    assert messages(node.row.queue) == ["node.wake"]
    node.sync()
    tasks.tick()
    assert messages(node.row.queue) == []


def test_nodes_without_wake_ups_ask_less_often_when_they_are_many(node):
    def poll_s():
        cache.clear()
        return node.send(listens=False).json()["poll_s"]

    assert poll_s() == 1
    others = (
        Node(pool=node.row.pool, name=f"m{n}", state="up", token_digest=n) for n in range(499)
    )
    Node.objects.bulk_create(others)
    assert poll_s() == 10


def test_a_cycle_that_must_wait_its_turn_is_sent_again(messages, lab, owner, monkeypatch):
    job = queue(lab, owner)
    messages()
    with monkeypatch.context() as patch:
        patch.setattr(Turns, "delay_s", lambda *_: 0.01)
        tasks.cycle(lab.pk)
    assert until(messages, "the repeated wake-up") == ["scheduler.cycle"]
    assert fresh(job).state == "queued"
    tasks.cycle(lab.pk)
    assert fresh(job).state == "running"


def test_the_timer_delays_a_slow_pool_but_a_change_does_not(messages, lab, waiting, owner):
    for took_s, wanted in ((3, []), (0, ["scheduler.cycle"])):
        Pool.objects.filter(pk=lab.pk).update(cycle_s=took_s, due_at=timezone.now())
        tasks.tick()
        assert messages() == wanted
    Pool.objects.update(cycle_s=3)
    Wakeup.objects.all().delete()
    queue(lab, owner)
    assert messages() == ["scheduler.cycle"]
