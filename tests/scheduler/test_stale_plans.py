"""What changes while a cycle plans costs only the starts that it touches."""

import pytest

from scheduler.models import Job
from scheduler.services import arrays, cycles, jobs, nodes, pools, quotas
from tests.scheduler.builders import FakeNode, fresh, lease_pool, queue, submit
from tests.scheduler.test_status import scrape

pytestmark = pytest.mark.django_db


@pytest.fixture
def hall(admin):
    return lease_pool(admin, "hall", "n[1-3]", cpus=2, labels=["x"])


def states_after(pool, meanwhile):
    plan = cycles.make_plan(fresh(pool))
    meanwhile()
    cycles.commit(plan)
    return list(Job.objects.order_by("pk").values_list("state", flat=True))


@pytest.mark.parametrize(
    "change",
    [
        lambda node, by: nodes.drain(node("n3"), by=by),
        lambda node, by: nodes.remove(node("n3"), by=by),
        lambda node, by: nodes.add(by=by, pool=node("n1").pool, name="n4"),
        lambda node, by: nodes.label(node("n1"), by=by, labels=["x", "y"]),
        lambda node, by: nodes.resize(node("n1"), by=by, cpus=3),
    ],
    ids=["other drained", "other removed", "one added", "own labelled", "own enlarged"],
)
def test_a_change_of_a_node_that_harms_no_start_costs_none(hall, admin, change):
    queue(hall, admin, cpus=2, labels=["x"])
    assert states_after(hall, lambda: change(lambda n: hall.nodes.get(name=n), admin)) == [
        "running"
    ]


@pytest.mark.parametrize(
    "change",
    [
        nodes.drain,
        nodes.remove,
        lambda node, by: nodes.label(node, by=by, labels=[]),
        lambda node, by: nodes.resize(node, by=by, cpus=1),
    ],
    ids=["drained", "removed", "label gone", "shrunk"],
)
def test_a_start_on_a_node_that_no_longer_suits_waits_with_those_behind_it(hall, admin, change):
    for _ in range(3):
        queue(hall, admin, cpus=2, labels=["x"])
    found = states_after(hall, lambda: change(hall.nodes.get(name="n2"), by=admin))
    assert found == ["running", "queued", "queued"]


def test_a_node_that_flaps_in_every_cycle_keeps_no_other_idle(farm, node, owner):
    flapping = FakeNode(farm, "n2", cpus=1)
    for number in range(3):
        job = queue(farm, owner, cpus=2)
        states_after(farm, lambda n=number: flapping.sync(fault=f"fault {n}"))
        assert fresh(job).is_running
        node.sync(node.ended(job))


def test_a_lost_job_that_comes_back_keeps_its_node_from_being_oversubscribed(farm, node, owner):
    node.start(lost := submit(farm, owner, cpus=2))
    node.fall_silent()
    type(node.row).objects.update(state="up")  # As if read between the node's return and its job's.
    queue(farm, owner, cpus=2)
    assert states_after(farm, lambda: node.sync(node.runs(lost))) == ["running", "queued"]


def test_renaming_the_first_planned_job_holds_back_no_start(hall, owner):
    first, *_ = (queue(hall, owner) for _ in range(3))
    assert states_after(hall, lambda: jobs.change(first, by=owner, name="new")) == ["running"] * 3


def test_an_arrays_cap_that_is_lowered_meanwhile_is_kept(hall, owner):
    first = queue(hall, owner, array="0-2")
    states_after(hall, lambda: arrays.set_cap(first.array, by=owner, cap=1))
    cycles.run(hall.pk)
    assert Job.objects.running().count() == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda pool, by: quotas.put(by=by, pool=pool, max_jobs=0),
        lambda pool, by: pools.change(pool, by=by, policy="fcfs"),
    ],
    ids=["quota", "settings"],
)
def test_a_discarded_cycle_is_logged_and_counted(hall, admin, change, monkeypatch, caplog):
    def plan_then_change(*args, make_plan=cycles.make_plan):
        plan = make_plan(*args)
        change(hall, admin)
        return plan

    caplog.set_level("INFO", "scheduler")
    job = queue(hall, admin)
    monkeypatch.setattr(cycles, "make_plan", plan_then_change)
    cycles.run(hall.pk)
    assert fresh(job).is_queued
    assert "hall: a cycle was discarded: the pool's settings or quotas changed" in caplog.text
    assert scrape(admin)["discarded_cycles_total hall"] == 1
