import pytest

from profiling.models import ProfileRun
from scheduler.services import cycles, jobs
from tests.scheduler.builders import FakeNode, fresh, queue, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


def test_a_job_is_tried_again_until_its_retries_are_used_and_each_try_is_kept(farm, node, owner):
    job, api = submit(farm, owner, retries=2), Api(owner)
    for number in (1, 2, 3):
        [order] = node.sync()
        assert order["spec"]["env"]["SHUNTER_TRY"] == str(number)
        node.sync(node.ended(job, "failed", number, output=b"try %d" % number))
        cycles.run(farm.pk)
    shown = api.get(f"jobs/{job.pk}/").json()
    assert (shown["state"], shown["exit_code"], len(shown["placement"])) == ("failed", 3, 1)
    tries = api.get(f"jobs/{job.pk}/attempts/").json()["results"]
    assert [(t["try_number"], t["exit_code"]) for t in tries] == [(1, 1), (2, 2), (3, 3)]
    assert api.get(f"jobs/{job.pk}/log/").text.startswith("==> try 1 on n1 <==\ntry 1\n==> try 2")


@pytest.mark.parametrize(
    ("asked", "outcome", "state"),
    [
        ({}, "failed", "failed"),
        ({"retries": 1}, "succeeded", "succeeded"),
        ({"retries": 1}, "timeout", "timeout"),
        ({"retries": 1}, "lost", "queued"),
        ({"retries": 1, "retry_on": ["lost"]}, "failed", "failed"),
        ({"retries": 1, "retry_on": ["out_of_memory"]}, "out_of_memory", "queued"),
    ],
)
def test_only_what_was_asked_for_is_retried(farm, node, owner, asked, outcome, state):
    job = submit(farm, owner, **asked)
    node.sync(node.ended(job, outcome))
    assert fresh(job).state == state


def test_a_cancelled_job_is_not_retried_even_if_it_fails_as_it_stops(farm, node, owner):
    node.start(job := submit(farm, owner, retries=5))
    jobs.cancel(job, by=owner)
    node.sync(node.ended(job, "failed", 1))
    assert fresh(job).state == "failed"


def test_a_superseded_try_is_killed_and_its_node_takes_nothing_until_then(farm, node, owner):
    node.start(job := submit(farm, owner, retries=1))
    spare, ghost = FakeNode(farm, "n2"), node.runs(job)
    node.fall_silent()
    cycles.run(farm.pk)
    spare.start(job)

    assert [(order["id"], order["stop"]) for order in node.sync(ghost)] == [(ghost["id"], True)]
    other = submit(farm, owner, cpus=2)
    assert other.is_queued
    assert [order["stop"] for order in spare.sync(spare.runs(job))] == [False]

    node.sync(node.ended(job, "succeeded"))
    cycles.run(farm.pk)
    assert [attempt.node_name for attempt in fresh(job).placement] == ["n2"]
    assert (fresh(job).state, fresh(other).state) == ("running", "running")


def test_a_retry_does_not_start_beside_the_try_that_it_supersedes(farm, node, owner):
    node.start(job := submit(farm, owner, retries=1))
    node.fall_silent()
    node.sync(node.runs(job))
    cycles.run(farm.pk)
    assert "n1 is stopping a superseded try" in fresh(job).reason.message


def test_a_job_on_several_nodes_stops_whole_before_it_is_retried(farm, node, owner):
    other = FakeNode(farm, "n2")
    job = submit(farm, owner, nodes=2, retries=1)
    for each in (node, other):
        each.start(job)
    node.sync(node.ended(job, "failed", 7))
    assert (fresh(job).state, other.sync(other.runs(job))[0]["stop"]) == ("running", True)
    other.sync(other.ended(job, "cancelled"))
    cycles.run(farm.pk)
    assert [a.try_number for a in fresh(job).placement] == [2, 2]
    [order] = other.sync()
    assert (order["stop"], order["spec"]["env"]["SHUNTER_NODELIST"]) == (False, "n[1-2]")


def test_a_dependent_job_waits_through_the_retries(farm, node, owner, browse):
    first = submit(farm, owner, retries=1)
    second = submit(farm, owner, after=[first.pk])
    node.sync(node.ended(first, "failed", 1))
    cycles.run(farm.pk)
    assert fresh(second).reason.code == "dependency"
    assert "2, with up to 1 retry" in browse(owner).get(first.get_absolute_url()).text
    node.sync(node.ended(first))
    cycles.run(farm.pk)
    assert fresh(second).is_running


def test_a_lease_cannot_ask_for_retries(lab, owner):
    refusal = Api(owner).post("jobs/", {"pool": "lab", "retries": 1}).json()
    assert "nothing to run again" in refusal["retries"][0]


def test_cancelling_a_retried_job_leaves_its_old_try_holding_the_node(farm, node, owner):
    node.start(job := submit(farm, owner, cpus=2, retries=1))
    node.fall_silent()
    node.sync(node.runs(job))
    other = queue(farm, owner, cpus=2)
    jobs.cancel(job, by=owner)
    cycles.run(farm.pk)
    assert (fresh(job).state, fresh(other).state) == ("cancelled", "queued")


def test_the_profile_ends_with_a_job_that_is_cancelled_between_tries(farm, node, owner):
    node.start(job := submit(farm, owner, retries=1))
    node.sync(node.ended(job, "failed", 1))
    cycles.run(farm.pk)
    node.fall_silent()  # Before it has heard of the second try.
    jobs.cancel(job, by=owner)
    assert ProfileRun.objects.get(job=job.pk).outcome == "cancelled"
