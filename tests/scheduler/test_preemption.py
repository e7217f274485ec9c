"""Preemption, through real cycles and the node protocol."""

import signal
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.html import strip_tags

from scheduler import tasks
from scheduler.forecasting import job_forecasts, pool_forecasts
from scheduler.models import Forecast, Job, JobForecast
from scheduler.queries.snapshots import QueueCache
from scheduler.services import cycles, jobs, nodes, pools, quotas
from tests.scheduler.builders import assert_histories_are_whole, fresh, queue, submit, time_passes
from tests.support.api import Api

pytestmark = pytest.mark.django_db


@pytest.fixture
def farm(farm, admin):
    return pools.change(farm, by=admin, preemption=True, preempt_grace_s=90)


@pytest.fixture
def cycle(farm):
    """A cycle of one long-lived worker."""
    cache = QueueCache()
    return lambda: cycles.run(farm.pk, cache)


@pytest.fixture
def scavenger(farm, node, owner):
    job = submit(farm, owner, cpus=2, preemptible=True, checkpoint_signal=signal.SIGUSR1.value)
    node.start(job)
    time_passes(hours=1)
    return fresh(job)


@pytest.fixture
def urgent(farm, scavenger, admin, cycle):
    job = queue(farm, admin, cpus=2, priority=5, time_limit_s=600)
    cycle()
    return fresh(job)


def texts(job):
    return [event.text for event in job.events.all()]


def test_a_victim_gets_its_signal_and_the_grace_then_runs_again_with_its_age(
    node, scavenger, urgent, cycle
):
    [order] = node.sync(node.runs(scavenger))
    assert (order["stop"], order["stop_with"]) == (True, {"signal": signal.SIGUSR1, "grace_s": 90})
    assert (urgent.reason.code, urgent.reason.blocked_by) == ("preempting", [scavenger.pk])
    cycle()
    assert fresh(urgent).is_queued

    node.sync(node.ended(scavenger, "cancelled", 0))
    cycle()
    again = fresh(scavenger)
    assert (again.state, again.queued_since) == ("queued", scavenger.queued_since)
    assert (fresh(urgent).state, fresh(urgent).promise) == ("running", None)
    assert f"Preempting job {scavenger.pk}" in texts(urgent)
    assert texts(again)[2:] == [
        f"Preempted for job {urgent.pk}, which has priority 5 against its 0. It has 1 min 30 s to "
        "save its work",
        "It was preempted",
        f"Queued again, using no retry: it was preempted for job {urgent.pk}",
    ]
    assert_histories_are_whole()


def test_a_preemption_uses_no_retry(node, scavenger, urgent, cycle):
    Job.objects.filter(pk=scavenger.pk).update(retries=1)
    node.sync(node.ended(scavenger, "cancelled", 143))
    for ending in (urgent, scavenger):
        cycle()
        node.sync(node.ended(ending, "failed", 1))
    cycle()
    assert (fresh(scavenger).state, fresh(scavenger).try_number) == ("running", 3)
    node.sync(node.ended(scavenger, "failed", 1))
    assert fresh(scavenger).final


def test_a_victim_that_had_finished_by_itself_is_not_run_again(node, scavenger, urgent):
    node.sync(node.ended(scavenger))
    assert (fresh(scavenger).state, fresh(scavenger).final) == ("succeeded", True)


def test_a_victim_that_is_cancelled_meanwhile_stays_cancelled(node, scavenger, urgent, owner):
    jobs.cancel(scavenger, by=owner)
    [order] = node.sync(node.runs(scavenger))
    assert "stop_with" not in order
    node.sync(node.ended(scavenger, "cancelled", 143))
    assert (fresh(scavenger).cause, fresh(scavenger).final) == ("cancelled", True)


def test_the_room_is_kept_across_a_restart_of_the_scheduler(farm, node, scavenger, urgent, admin):
    node.sync(node.ended(scavenger, "cancelled", 143))
    rival = submit(farm, admin, priority=9)
    assert (fresh(urgent).state, rival.state) == ("running", "queued")


def test_nobody_is_stopped_for_a_job_that_was_held_while_the_cycle_planned(farm, scavenger, admin):
    urgent = queue(farm, admin, priority=5)
    plan = cycles.make_plan(fresh(farm))
    assert plan.decisions.victims
    jobs.hold(urgent, by=admin)
    cycles.commit(plan)
    assert not scavenger.attempts.get().stop_cause


def test_nobody_is_stopped_where_a_cancelled_job_is_already_leaving(
    farm, scavenger, admin, owner, cycle
):
    cycle()
    jobs.cancel(scavenger, by=owner)
    urgent = queue(farm, admin, priority=5)
    cycle()
    assert scavenger.attempts.get().preempted_for is None
    assert fresh(urgent).reason.code == "preempting"


@pytest.mark.parametrize("what", ["held", "made smaller", "drained"])
def test_a_promise_lapses_or_is_made_again(what, node, urgent, admin, cycle):
    if what == "held":
        jobs.hold(urgent, by=admin)
    elif what == "drained":
        nodes.drain(node.row, by=admin)
    else:
        jobs.change(urgent, by=admin, cpus=1)
        assert fresh(urgent).promise is None
    cycle()
    assert bool(fresh(urgent).promise) == (what == "made smaller")


def test_the_pool_falls_due_when_a_job_that_has_just_started_may_be_preempted(
    farm, node, owner, admin, cycle
):
    queue(farm, owner, cpus=2, preemptible=True, waited=timedelta(days=9))
    queue(farm, admin, priority=5)
    pools.change(farm, by=admin, preempt_min_runtime_s=60)
    cycle()
    assert 50 < (fresh(farm).due_at - timezone.now()).total_seconds() <= 60


def test_the_forecast_has_the_urgent_job_start_when_the_grace_ends(farm, scavenger, urgent):
    pool_forecasts.refresh(farm)
    stop_by = scavenger.attempts.get().stop_by.timestamp()
    assert Forecast.objects.get().starts == {str(urgent.pk): stop_by}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"preemptible": True, "sbatch": {"no-requeue": ""}}, "--no-requeue"),
        ({"checkpoint_signal": 9}, "No program can catch"),
        ({"grace_s": 601}, "The longest in farm is 600"),
        ({"warning_signal": 10}, "Give a limit"),
        ({"warning_before_s": 10, "time_limit_s": 60}, "Name the signal"),
    ],
)
def test_what_cannot_be_honoured_is_refused(farm, owner, fields, words):
    response = Api(owner).post("jobs/", {"pool": "farm", "command": "true", **fields})
    assert (response.status_code, words in response.text) == (400, True), response.text


def test_a_lease_pool_cannot_preempt(lab, admin):
    with pytest.raises(ValidationError, match="no such setting"):
        pools.change(lab, by=admin, preemption=True)
    assert Api(admin).post("jobs/", {"pool": "lab", "preemptible": True}).status_code == 400


def test_both_pages_say_what_is_happening(node, scavenger, urgent, cycle, owner, browse):
    def headline(job):
        return strip_tags(browse(owner).get(job.get_absolute_url()).text)

    assert f"It is making way for job {urgent.pk}, and has 1 min" in headline(scavenger)
    assert f"Its place is kept, and it waits for job {scavenger.pk} to stop" in headline(urgent)
    node.sync(node.ended(scavenger, "cancelled", 0))
    cycle()
    assert f"It was preempted for job {urgent.pk}, and has kept its age." in headline(scavenger)


def test_a_job_over_its_quota_is_offered_to_volunteer(farm, node, owner, admin, browse, cycle):
    pools.change(farm, by=admin, preemptible_beyond_quota=True)
    quotas.put(by=admin, pool=farm, max_jobs=1)
    _, waiting = submit(farm, owner), submit(farm, owner)
    tasks.look_ahead((job_forecasts.of(waiting) or JobForecast.objects.get()).pk)
    [offer] = Api(owner).get(f"jobs/{waiting.pk}/why/").json()["suggestions"]
    assert offer["message"] == "starts now if it may be preempted"
    browse(owner).post(f"/jobs/{waiting.pk}/apply/?{urlencode(offer['change'])}")
    cycle()
    assert fresh(waiting).is_running


def test_the_form_submits_a_preemptible_job_and_a_copy_keeps_that(farm, owner, browse):
    form = {"pool": "farm", "command": "true", "priority": 0, "nodes": 1, "cpus": 1, "gpus": 0}
    browse(owner).post("/submit/", form | {"preemptible": True, "checkpoint_signal": "usr1"})
    job = Job.objects.get()
    assert (job.preemptible, job.checkpoint_signal) == (True, signal.SIGUSR1)
    assert 'value="SIGUSR1"' in browse(owner).get(f"/submit/?copy={job.pk}").text
