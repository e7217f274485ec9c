"""A job on a silent node may still be running, so its loss is provisional at first."""

import pytest

from scheduler import tasks
from scheduler.services import cycles, jobs, nodes, pools, reruns, shares
from tests.scheduler.builders import (
    FakeNode,
    assert_histories_are_whole,
    fresh,
    listened,
    queue,
    submit,
    time_passes,
)
from tests.support.api import Api

pytestmark = pytest.mark.django_db
OUTCOMES = ("success", "failure", "any")


@pytest.fixture
def node(farm, admin):
    pools.change(farm, by=admin, fair_share=True)
    return FakeNode(farm, "n1", cpus=8)


@pytest.fixture
def lost(farm, node, owner):
    """It ran on 8 CPUs for an hour before its node fell silent."""
    node.start(job := submit(farm, owner, cpus=8))
    time_passes(hours=1)
    node.fall_silent()
    return fresh(job)


@pytest.fixture
def started_after(lost, lab, owner):
    """Returns the outcomes for which a job that comes after the lost one has started."""
    dependants = [queue(lab, owner, after=[lost.pk], after_outcome=each) for each in OUTCOMES]

    def look():
        cycles.run(lab.pk)
        return [job.after_outcome for job in dependants if fresh(job).is_running]

    return look


def cpu_hours(pool):
    return sum(share.settled for share in pool.shares.all()) / 3600


def test_dependants_wait_out_a_silence_and_only_the_true_branch_runs(lost, node, started_after):
    assert started_after() == []
    node.sync(node.runs(lost))
    assert started_after() == []
    node.sync(node.ended(lost))
    assert started_after() == ["success", "any"]
    assert_histories_are_whole()


def test_the_api_and_the_page_say_that_the_loss_is_not_final(lost, owner, browse):
    shown = Api(owner).get(f"jobs/{lost.pk}/").json()
    assert (shown["state"], shown["final"], shown["cause"]) == ("lost", False, "node_silent")
    assert "It may still be running" in browse(owner).get(lost.get_absolute_url()).text


def wait_out(lost, node, admin):
    time_passes(hours=1, seconds=1)
    tasks.tick()


@pytest.mark.parametrize(
    ("settle", "state", "cause"),
    [
        (lambda lost, node, admin: node.sync(), "lost", "node_silent"),
        (lambda lost, node, admin: nodes.remove(node.row, by=admin), "lost", "node_silent"),
        (wait_out, "lost", "node_silent"),
        (lambda lost, node, admin: jobs.cancel(lost, by=admin), "cancelled", "cancelled"),
        (
            lambda lost, node, admin: reruns.resubmit(lost, by=lost.owner),
            "cancelled",
            "resubmitted",
        ),
    ],
    ids=["node returns without it", "node removed", "time passes", "cancelled", "resubmitted"],
)
def test_what_makes_a_loss_final(lost, farm, node, admin, started_after, settle, state, cause):
    assert cpu_hours(farm) == 0
    settle(lost, node, admin)
    assert (fresh(lost).state, fresh(lost).cause, fresh(lost).final) == (state, cause, True)
    assert started_after() == ["failure", "any"]
    assert cpu_hours(farm) == pytest.approx(8, rel=0.02)
    assert_histories_are_whole()


def test_a_loss_is_not_made_final_early_or_just_after_an_outage(lost):
    time_passes(minutes=59)
    tasks.tick()
    assert not fresh(lost).final
    time_passes(days=1)
    listened(10)
    tasks.tick()
    assert not fresh(lost).final


def test_a_job_that_turns_up_after_its_loss_is_final_is_stopped(lost, node, admin, owner):
    wait_out(lost, node, admin)
    assert Api(owner).post(f"jobs/{lost.pk}/cancel/").status_code == 200
    assert node.sync(node.runs(lost))[0]["stop"]
    node.sync(node.ended(lost))
    assert (fresh(lost).state, lost.attempts.get().outcome) == ("lost", "succeeded")
    assert lost.events.last().text == "n1 reported too late to change its ending: succeeded"
    assert_histories_are_whole()


@pytest.mark.parametrize("action", [jobs.cancel, reruns.resubmit])
def test_acting_on_a_job_days_after_its_loss_charges_only_the_time_that_it_ran(
    lost, farm, owner, browse, action
):
    time_passes(days=3)
    action(lost, by=owner)
    charged = cpu_hours(farm)
    assert charged == pytest.approx(8 * 0.5 ** (3 / 7), rel=0.01)
    assert "cancelled after running for 1 h" in browse(owner).get(lost.get_absolute_url()).text
    shares.recount(fresh(farm))
    assert cpu_hours(farm) == pytest.approx(charged)


def test_a_job_that_is_found_is_charged_once_for_its_whole_run(lost, farm, node):
    time_passes(hours=1)
    node.sync(node.ended(lost))
    assert cpu_hours(farm) == pytest.approx(16, rel=0.01)


def test_a_cancelled_job_whose_node_falls_silent_is_cancelled_for_good(farm, node, owner):
    node.start(job := submit(farm, owner))
    jobs.cancel(job, by=owner)
    node.fall_silent()
    assert (fresh(job).state, fresh(job).final) == ("cancelled", True)
    assert node.sync(node.runs(job))[0]["stop"]


def test_a_lease_that_is_reclaimed_is_lost_for_good(lab, owner):
    job = submit(lab, owner)
    listened(1000)
    type(job).objects.update(renewed_at="2020-01-01T00:00Z")
    tasks.tick()
    assert (fresh(job).state, fresh(job).cause, fresh(job).final) == ("lost", "not_renewed", True)


@pytest.mark.parametrize("away", [{"minutes": 55}, {"days": 3}])
def test_the_time_that_a_node_took_to_restart_is_not_charged(lost, farm, node, away):
    time_passes(**away)
    tasks.tick()
    node.sync(node.ended(lost, "lost", None, detail="its node restarted"))
    attempt, charged = lost.attempts.get(), cpu_hours(farm)
    assert (attempt.ended_at - attempt.started_at).total_seconds() // 60 == 60
    shares.recount(fresh(farm))
    assert 5 < cpu_hours(farm) == pytest.approx(charged, rel=0.001)
    assert charged < 8


def test_a_job_that_turns_up_after_its_final_ending_is_not_charged_again(lost, farm, node, owner):
    jobs.cancel(lost, by=owner)
    time_passes(hours=1)
    node.sync(node.runs(lost))
    cycles.run(farm.pk)
    assert farm.shares.get().cpu_hours == pytest.approx(8, rel=0.02)
    node.sync(node.ended(lost, "cancelled", 143))
    shares.recount(fresh(farm))
    assert cpu_hours(farm) == pytest.approx(8, rel=0.02)
