"""What every background run shares, tried on a route check."""

from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from core.errors import Conflict
from core.services import runs
from tests.support.waiting import until
from tests.topology.recorded import TWO_LEAVES
from topology import services
from topology.models import RouteCheck

pytestmark = pytest.mark.django_db


@pytest.fixture
def run(owner, work):
    return services.import_file(by=owner, name="hall", text=TWO_LEAVES).checks.get()


def now(run):
    return RouteCheck.objects.get(pk=run.pk)


def test_a_doubled_message_does_the_work_once(run):
    calls = []
    for _ in range(2):
        runs.perform(RouteCheck, run.pk, lambda *_: calls.append(1) or {"result": {}})
    assert (calls, now(run).state) == ([1], "done")


def test_cancelling_stops_the_work_at_its_next_step(run, owner):
    def work(claimed, progress):
        progress(0.5)
        runs.cancel(claimed, by=owner)
        progress(0.9)
        pytest.fail("it went on")

    runs.perform(RouteCheck, run.pk, work)
    assert (now(run).state, now(run).progress, now(run).result) == ("cancelled", 0.5, None)


def test_a_finished_run_cannot_be_cancelled(run, work, owner):
    work()
    with pytest.raises(Conflict):
        runs.cancel(run, by=owner)


def test_a_crash_fails_the_run_and_is_logged(run, caplog):
    runs.perform(RouteCheck, run.pk, lambda *_: 1 / 0)
    assert (now(run).state, "ZeroDivisionError" in now(run).error) == ("failed", True)
    assert caplog.records[0].exc_info


@pytest.mark.parametrize(
    ("state", "tries", "silent_s", "becomes", "woken"),
    [
        ("queued", 0, 1, "queued", False),
        ("queued", 0, 20, "queued", True),
        ("running", 1, 20, "running", False),
        ("running", 1, 200, "queued", True),
        ("running", 2, 200, "failed", False),
    ],
)
def test_the_timer_leaves_no_run_stuck(run, monkeypatch, state, tries, silent_s, becomes, woken):
    sent = []
    monkeypatch.setattr("core.broker.send", lambda *message, queue: sent.append(message))
    heard_at = timezone.now() - timedelta(seconds=silent_s)
    RouteCheck.objects.update(state=state, tries=tries, heard_at=heard_at)
    runs.resume()
    assert (now(run).state, sent) == (becomes, [("topology.check", run.pk)] * woken)


def test_an_outage_of_the_database_leaves_the_run_to_the_timer(run, settings):
    def work(claimed, progress):
        raise OperationalError("database or disk is full")

    runs.perform(RouteCheck, run.pk, work)
    settings.SHUNTER_HEARTBEAT_TIMEOUT_S = 0
    runs.resume()
    assert (now(run).state, now(run).error) == ("queued", "")


@pytest.mark.django_db(transaction=True)
def test_a_run_is_heard_from_during_one_long_step(run, settings):
    def work(claimed, progress):
        until(lambda: now(run).heard_at > claimed.heard_at, "a sign of life")
        return {"result": {}}

    settings.SHUNTER_HEARTBEAT_TIMEOUT_S = 0.4
    runs.perform(RouteCheck, run.pk, work)
    assert now(run).state == "done"


def test_a_worker_that_was_given_up_on_cannot_store_its_result(run):
    def work(claimed, progress):
        RouteCheck.objects.update(tries=claimed.tries + 1)
        return {"result": {"stale": True}}

    runs.perform(RouteCheck, run.pk, work)
    assert now(run).result is None
