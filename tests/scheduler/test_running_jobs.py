"""A running job's limit and signals, and what its node says of its own health."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from core.errors import Conflict
from scheduler.queries.snapshots import QueueCache
from scheduler.services import cycles, jobs, maintenance, pools
from tests.scheduler.builders import (
    FakeNode,
    assert_histories_are_whole,
    fresh,
    queue,
    submit,
    time_passes,
)
from tests.support.api import Api

pytestmark = pytest.mark.django_db
HOUR = 3600


@pytest.fixture
def job(farm, node, owner):
    node.start(job := submit(farm, owner, cpus=2, time_limit_s=HOUR))
    return fresh(job)


def set_limit(job, by, seconds):
    return jobs.change(fresh(job), by=by, time_limit_s=seconds)


@pytest.mark.parametrize("seconds", [60, 2 * HOUR, None])
def test_an_owner_changes_a_limit_that_delays_nobody_and_the_node_is_told(
    job, node, owner, seconds
):
    assert set_limit(job, owner, seconds) == []
    [order] = node.sync(node.runs(job))
    assert [each["time_limit_s"] for each in order["instructions"]] == [seconds]
    assert fresh(job).time_limit_s == seconds


def test_only_an_admin_may_delay_others_and_is_told_whom(farm, job, owner, outsider, admin):
    behind = submit(farm, outsider, time_limit_s=60)
    with pytest.raises(Conflict, match=f"delays job {behind.pk} by up to 1 h. Ask an admin"):
        set_limit(job, owner, 2 * HOUR)
    assert fresh(job).time_limit_s == HOUR
    assert set_limit(job, admin, None) == [
        f"The longer limit delays job {behind.pk} without a bound."
    ]
    assert f"delays job {behind.pk}" in job.events.last().text


def test_an_owner_may_delay_their_own_jobs(farm, job, owner):
    submit(farm, owner)
    assert set_limit(job, owner, 2 * HOUR) == []


def test_an_owner_may_not_extend_past_a_queue_that_is_too_long_to_judge(farm, job, owner, settings):
    settings.SHUNTER_FORECAST_DEPTH = 1
    submit(farm, owner), submit(farm, owner)
    with pytest.raises(Conflict, match="too long to tell"):
        set_limit(job, owner, 2 * HOUR)


def test_only_an_admin_may_extend_past_the_maximum_or_into_a_window(farm, job, owner, admin):
    pools.change(farm, by=admin, max_time_limit_s=3 * HOUR)
    start = timezone.now() + timedelta(hours=2)
    maintenance.create(
        by=admin, pool=farm, starts_at=start, ends_at=start + timedelta(1), reason="x"
    )
    with pytest.raises(ValidationError, match="The longest in farm"):
        set_limit(job, owner, 4 * HOUR)
    with pytest.raises(Conflict, match="run into the maintenance"):
        set_limit(job, owner, 3 * HOUR)
    [warning] = set_limit(job, admin, 4 * HOUR)
    assert "run into the maintenance" in warning


def test_a_limit_that_has_passed_and_anothers_job_are_refused(job, owner, outsider):
    time_passes(minutes=10)
    with pytest.raises(ValidationError, match="already run for 10 min"):
        set_limit(job, owner, 60)
    with pytest.raises(PermissionDenied):
        set_limit(job, outsider, 1000)


def test_nothing_else_of_a_running_job_can_change(job, owner):
    with pytest.raises(Conflict, match="Only a queued job"):
        jobs.change(job, by=owner, time_limit_s=60, preemptible=True)


def test_a_job_that_an_older_worker_started_keeps_its_limit(farm, node, owner):
    job = submit(farm, owner, time_limit_s=HOUR)
    node.send(without="confinement")
    node.sync(node.runs(job))
    with pytest.raises(Conflict, match="too old"):
        set_limit(job, owner, 2 * HOUR)
    assert fresh(job).time_limit_s == HOUR


def test_backfill_follows_a_new_limit(farm, job, admin):
    pools.change(farm, by=admin, policy="backfill")
    cache, behind = QueueCache(), queue(farm, admin)
    cycles.run(farm.pk, cache)
    set_limit(job, admin, 2 * HOUR)
    cycles.run(farm.pk, cache)
    reserved_at = fresh(behind).reason.figures["reserved_at"]
    assert reserved_at == job.started_at.timestamp() + 2 * HOUR


def test_a_leases_limit_can_be_extended(lab, owner):
    set_limit(lease := submit(lab, owner, time_limit_s=60), owner, HOUR)
    assert fresh(lease).time_limit_s == HOUR


def test_a_node_is_told_a_jobs_own_signal_and_grace(farm, node, owner):
    asked = {"time_limit_s": 600, "warning_signal": "USR1", "grace_s": 0}
    shown = Api(owner).post("jobs/", {"pool": "farm", "command": "true", **asked}).json()
    cycles.run(farm.pk)
    [order] = node.sync()
    assert (shown["warning_signal"], order["spec"]["grace_s"]) == (10, 0)
    assert order["spec"]["warning_signal"] == {"number": 10, "before_s": 60, "to": "handlers"}


@pytest.mark.parametrize(
    ("fields", "threads"),
    [
        ({}, "2"),
        ({"env": {"OMP_NUM_THREADS": "7"}}, "7"),
        ({"sbatch": {"ntasks": "2"}}, "1"),
        ({"sbatch": {"cpus-per-task": "2"}}, "2"),
    ],
)
def test_a_confined_job_gets_a_thread_for_each_cpu_of_a_task(farm, node, owner, fields, threads):
    submit(farm, owner, cpus=2, **fields)
    [order] = node.sync()
    assert (order["spec"]["confine_to_cpus"], order["spec"]["env"]["OMP_NUM_THREADS"]) == (
        2,
        threads,
    )


@pytest.mark.parametrize("confinement", [True, False])
def test_a_gpu_in_use_outside_is_withheld_only_under_confinement(farm, owner, admin, confinement):
    pools.change(farm, by=admin, confinement=confinement)
    (node := FakeNode(farm, "g1", gpus=2)).sync(foreign_gpus=[0])
    first, second = submit(farm, owner, gpus=1), submit(farm, owner, gpus=1)
    assert (first.placement[0].gpus, second.is_queued) == ([int(confinement)], confinement)
    orders = node.sync(foreign_gpus=[0])
    assert ("confine_to_cpus" in orders[0]["spec"]) == confinement
    if confinement:
        assert "processes outside Shunter's jobs use 1" in second.reason.message
        node.sync()
        cycles.run(farm.pk)
        assert fresh(second).placement[0].gpus == [0]


def test_a_failed_check_drains_the_node_and_the_job_goes_elsewhere_using_no_retry(
    farm, node, owner
):
    job = submit(farm, owner, sbatch={"no-requeue": ""})
    FakeNode(farm, "n2")
    node.sync()
    node.sync(node.ended(job, "failed", None, never_ran=True, node_fault="GPU 3 is gone"))
    cycles.run(farm.pk)
    assert (fresh(node.row).drained, fresh(node.row).drain_reason) == (True, "GPU 3 is gone")
    assert [each.node_name for each in fresh(job).placement] == ["n2"]
    assert_histories_are_whole()


def test_a_failed_check_on_one_node_stops_the_jobs_other_parts(farm, node, owner):
    other = FakeNode(farm, "n2")
    other.start(job := submit(farm, owner, nodes=2))
    node.sync(node.ended(job, "failed", None, never_ran=True, node_fault="no disk"))
    assert other.sync(other.runs(job))[0]["stop"]
    other.sync(other.ended(job, "cancelled", 143))
    assert (fresh(job).state, fresh(job).try_number) == ("queued", 2)


def test_a_failed_clean_up_drains_the_node_and_the_job_keeps_its_ending(job, node):
    node.sync(node.ended(job, node_fault="cannot unmount"))
    assert (fresh(job).state, fresh(node.row).drain_reason) == ("succeeded", "cannot unmount")


def test_a_failed_check_on_the_timer_drains_the_node_and_its_jobs_run_on(job, node):
    [order] = node.sync(node.runs(job), health_fault="too hot")
    assert (order["stop"], fresh(node.row).drain_reason) == (False, "too hot")


def test_the_page_tells_an_admin_whom_it_delays_before_it_extends(
    farm, job, admin, outsider, browse
):
    behind, path = submit(farm, outsider), f"/jobs/{job.pk}/limit/"
    assert 'value="1 hour"' in browse(admin).get(path).text
    for form in ({}, {"warned_of": "7200"}):
        page = browse(admin).post(path, form | {"time_limit_s": "3h"})
        assert f"delays job {behind.pk} by up to 2 h" in page.text
    assert fresh(job).time_limit_s == HOUR
    browse(admin).post(path, {"time_limit_s": "3 hours", "warned_of": "10800"})
    assert fresh(job).time_limit_s == 3 * HOUR


def test_the_api_says_whom_it_delayed(farm, job, admin, outsider):
    behind = submit(farm, outsider)
    answer = Api(admin).patch(f"jobs/{job.pk}/", {"time_limit_s": 2 * HOUR}).json()
    assert answer["warnings"] == [f"The longer limit delays job {behind.pk} by up to 1 h."]


def test_a_signal_is_sent_from_the_page(job, node, owner, browse):
    browse(owner).post(f"/jobs/{job.pk}/signal/", {"signal": "sigusr2", "to": "script"})
    [order] = node.sync(node.runs(job))
    assert order["instructions"][0]["signal"] == [12, "script"]
