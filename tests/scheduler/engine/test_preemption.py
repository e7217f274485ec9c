"""Who is preempted, for whom, and what becomes of the room."""

from dataclasses import replace

import pytest

from scheduler.engine import Claim, Placement, Quota, Running, run_cycle
from scheduler.engine.due import next_due
from scheduler.engine.forecast import forecast
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.replay import Workload, replay
from scheduler.engine.suggestions import suggest
from scheduler.engine.trials import Trials
from tests.scheduler.engine import builders
from tests.scheduler.engine.builders import DAY, HOUR, NOW, job, node, switches
from tests.scheduler.engine.random_pools import carried_out

every_policy = pytest.mark.parametrize("policy", POLICIES)
ON = {"preemption": True, "preempt_min_runtime_s": 600, "preempt_grace_s": 120}


def scavenger(id, on="n1", ran=HOUR, **fields):
    return builders.running(id, on, ran=ran, preemptible=True, **fields)


def pool(*things, **rest):
    return builders.snapshot(*things, **ON | rest)


def cycle(state, policy="strict"):
    return run_cycle(PoolChain(policy), state)


def victims(*things, policy="strict", **rest):
    return cycle(pool(*things, **rest), policy).victims


def without(state, *job_ids):
    return replace(state, running=[r for r in state.running if r.job.id not in job_ids])


@every_policy
def test_an_urgent_job_stops_a_scavenger_and_says_whom_it_waits_for(policy):
    decisions = cycle(pool(node(), scavenger(1), job(2, 5)), policy)
    assert (decisions.starts, decisions.victims) == ({}, {1: 2})
    reason = decisions.waits[2]
    assert (reason.code, reason.blocked_by) == ("preempting", [1])
    assert "waits for job 1 to stop, until 2027-01-15 08:02 UTC" in reason.message


@pytest.mark.parametrize(
    ("holder", "urgent", "rules"),
    [
        pytest.param(scavenger(1), job(2, 5), {"preemption": False}, id="the pool has it off"),
        pytest.param(builders.running(1, ran=HOUR), job(2, 5), {}, id="not preemptible"),
        pytest.param(scavenger(1, priority=5), job(2, 5), {}, id="the same priority"),
        pytest.param(scavenger(1), job(2, waited=9 * DAY), {}, id="higher only by aging"),
        pytest.param(scavenger(1, ran=599), job(2, 5), {}, id="it has only just begun"),
        pytest.param(scavenger(1, limit=HOUR + 120), job(2, 5), {}, id="it ends within the grace"),
        pytest.param(scavenger(1), job(2, 5, held=True), {}, id="the other is held"),
        pytest.param(scavenger(1), job(2, 5), {"quotas": [Quota(jobs=1)]}, id="over its quota"),
        pytest.param(
            scavenger(1),
            job(2, 5, limit=900),
            {"claims": [Claim(frozenset(["n1"]), NOW + 1000, NOW + 2000)]},
            id="after the grace it would run into a window",
        ),
    ],
)
def test_nobody_is_stopped(holder, urgent, rules):
    assert victims(node(), holder, urgent, **rules) == {}


def test_nobody_is_stopped_if_that_would_not_be_enough():
    assert victims(node(cpus=2), scavenger(1), builders.running(2), job(3, 5, cpus=2)) == {}


def test_nobody_is_stopped_if_another_job_makes_room_within_the_grace():
    assert victims(node(cpus=2), scavenger(1), builders.running(2, limit=100), job(3, 5)) == {}


def test_the_lowest_priority_goes_first_and_then_the_least_work():
    holders = scavenger(1, ran=DAY, priority=-2), scavenger(2, ran=2 * HOUR), scavenger(3)
    assert victims(node(cpus=3), *holders, job(4, 5)) == {1: 4}
    assert victims(node(cpus=3), *holders, job(4, 5, cpus=2)) == {1: 4, 3: 4}


def test_a_small_victim_is_spared_if_a_large_one_must_go_anyway():
    holders = scavenger(1, priority=-1), scavenger(2, cpus=3)
    assert victims(node(cpus=4), *holders, job(3, 5, cpus=3)) == {2: 3}


def test_one_victim_goes_in_place_of_two_that_have_done_more_together():
    holders = scavenger(1), scavenger(2), scavenger(3, cpus=2, ran=0.75 * HOUR)
    assert victims(node(cpus=4), *holders, job(4, 5, cpus=2)) == {3: 4}


def test_a_victim_on_two_nodes_frees_both():
    wide = Running(job(1, nodes=2, preemptible=True), [Placement("a"), Placement("b")], NOW - DAY)
    things = node("a"), node("b"), node("c"), wide, scavenger(2, "c")
    assert victims(*things, job(3, 5, nodes=2)) == {1: 3}


def test_victims_are_chosen_on_nodes_that_are_connected():
    holders = [scavenger(n, name, ran=n * HOUR) for n, name in enumerate("acd", start=1)]
    things = *map(node, "abcd"), *holders, builders.running(4, "b"), job(5, 5, nodes=2)
    assert victims(*things, switches=switches(s1="a b", s2="c d")) == {2: 5, 3: 5}


def test_the_room_of_one_large_victim_serves_several_jobs():
    holders = scavenger(1, "a", gpus=(0, 1), ran=700), scavenger(2, "b", gpus=(0,), ran=DAY)
    nodes = node("a", 4, gpus=2), node("b", 4, gpus=1)
    decisions = cycle(pool(*nodes, *holders, job(3, 5, gpus=1), job(4, 5, gpus=1)))
    assert decisions.victims == {1: 3}
    places = [each.placements for each in decisions.promises.values()]
    assert places == [(Placement("a", (0,)),), (Placement("a", (1,)),)]


@every_policy
def test_the_room_is_kept_even_from_a_higher_priority(policy):
    state = pool(node(cpus=2), scavenger(1), scavenger(2), job(3, 5, cpus=2))
    state = carried_out(state, cycle(state, policy))
    state = replace(without(state, 1), queue=[*state.queue, job(4, 9)])
    waiting = cycle(state, policy)
    assert (waiting.starts, waiting.victims, waiting.waits[3].blocked_by) == ({}, {}, [2])
    assert "job 3 is promised 2" in waiting.waits[4].message
    assert list(cycle(without(state, 2), policy).starts) == [3]


def test_its_part_of_a_quota_is_kept_too():
    things = node("a", 2), node("b"), scavenger(1, "a", cpus=2), job(2, 5, cpus=2, owner="ann")
    state = pool(*things, quotas=[Quota(jobs=1, user="ann")])
    state = carried_out(state, cycle(state))
    state = replace(state, queue=[*state.queue, job(3, 9, owner="ann")])
    assert cycle(state).waits[3].code == "quota"


def test_a_promise_lapses_when_its_node_is_drained():
    state = pool(node("a"), node("b"), scavenger(1, "a"), builders.running(2, "b"), job(3, 5))
    state = carried_out(state, cycle(state))
    decisions = cycle(replace(state, nodes=[node("a", drained=True), node("b")]))
    assert (decisions.promises, decisions.waits[3].code) == ({}, "resources")


def test_a_job_is_told_when_its_victim_will_have_run_long_enough():
    state = pool(node(), scavenger(1, ran=60), job(2, 5))
    assert cycle(state).waits[2].message.endswith("from 2027-01-15 08:09 UTC it may preempt job 1")
    assert next_due(state) == NOW + 540


@every_policy
def test_a_forecast_counts_on_preemption_and_on_the_victims_return(policy):
    queue = job(2, 5, limit=1000), job(3, limit=10)
    things = node(), scavenger(1, ran=60, limit=DAY, waited=60), *queue
    starts = forecast(builders.simulation(policy, *things, **ON), [2, 3]).starts
    assert starts == {2: NOW + 660, 1: NOW + 1660, 3: NOW + 1660 + DAY}


def test_in_a_replay_a_victim_waits_until_its_last_start():
    jobs = [job(1, preemptible=True), job(2, 5, waited=-1000)]
    found = replay(PoolChain("strict"), Workload(pool(node()), jobs, {1: 5000, 2: 80}))
    assert found["wait_percentiles_s"][::100] == [120, 1200]


class TestBeyondQuota:
    RULES = {"preemptible_beyond_quota": True, "quotas": [Quota(jobs=1)]}

    def test_only_preemptible_jobs_may_exceed_it_and_they_do_not_use_it_up(self):
        queue = job(2, owner="ann", preemptible=True), job(3, owner="ann"), job(4, owner="ann")
        decisions = cycle(pool(node(cpus=9), scavenger(1, owner="ann"), *queue, **self.RULES))
        assert (list(decisions.starts), decisions.waits[4].code) == ([2, 3], "quota")

    def test_those_beyond_it_go_first_even_for_an_equal_priority(self):
        within = scavenger(1, owner="bob", priority=-5, ran=700), scavenger(2, owner="ann", ran=DAY)
        things = node(cpus=3), *within, scavenger(3, owner="ann")
        assert victims(*things, job(4, owner="eve"), **self.RULES) == {3: 4}
        assert victims(*things, job(4, 5, owner="ann", preemptible=True), **self.RULES) == {}

    def test_a_new_firm_job_puts_its_owners_others_beyond_it_at_a_time_that_is_forecast(self):
        firm = builders.running(2, owner="ann", ran=100)
        things = node(cpus=2), scavenger(1, owner="ann"), firm, job(3, owner="eve")
        assert victims(*things, **self.RULES) == {}
        starts = forecast(builders.simulation("strict", *things, **ON | self.RULES), [3]).starts
        assert starts[3] == NOW + 500 + 120

    def test_volunteering_is_suggested(self):
        ours = job(2, owner="ann")
        things = node(cpus=2), builders.running(1, owner="ann"), ours
        [found] = suggest(Trials(builders.simulation("strict", *things, **ON | self.RULES)), ours)
        assert found[1:] == (NOW, {"preemptible": True}, "if it may be preempted")
