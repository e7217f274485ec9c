"""Claims on whole nodes: maintenance windows, and resets between holders."""

import pytest

from scheduler.engine import Claim, Placement
from scheduler.engine.forecast import forecast
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.replay import Workload, replay
from scheduler.engine.suggestions import suggest
from scheduler.engine.trials import Trials
from tests.scheduler.engine.builders import (
    HOUR,
    NOW,
    cycle,
    job,
    node,
    running,
    simulation,
    snapshot,
)

every_policy = pytest.mark.parametrize("policy", POLICIES)


def claim(nodes, start, end, **rest):
    return [Claim(frozenset(nodes), NOW + start, NOW + end, **rest)]


def expected(policy, *things, claims):
    pool = simulation(policy, *things, claims=claims)
    starts, notes = forecast(pool, list(pool.queue.by_id))
    return {n: at - NOW for n, at in starts.items()} | notes


@every_policy
def test_a_job_that_would_run_into_a_claim_is_set_aside_and_shorter_ones_pass(policy):
    queue = job(1, 9, limit=100), job(2, 9), job(3, limit=99)
    decisions = cycle(policy, node("a", 4), *queue, claims=claim("a", 100, 500))
    assert list(decisions.starts) == [3]
    for reason in decisions.waits.values():
        assert (reason.code, reason.in_line) == ("maintenance", False)
        assert "kept for maintenance" in reason.message
        assert reason.figures == {"claimed_from": NOW + 100, "claimed_until": NOW + 500}


@every_policy
def test_a_long_job_goes_to_an_unclaimed_node(policy):
    decisions = cycle(policy, node("a"), node("b", 8), job(1), claims=claim("a", 100, 500))
    assert decisions.starts == {1: [Placement("b")]}


def test_a_claim_that_is_over_bars_nobody():
    assert cycle("strict", node("a"), job(1), claims=claim("a", -100, 0)).starts


def test_a_job_that_waits_for_an_unclaimed_node_is_blocked_only_by_that_nodes_jobs():
    pool = node("a"), node("b"), node("c"), running(1, "b"), running(2, "c"), job(3)
    reason = cycle("strict", *pool, claims=claim("ab", 100, 500)).waits[3]
    assert (reason.code, reason.in_line, reason.blocked_by) == ("maintenance", True, [2])
    assert reason.message == (
        "needs 1 CPU, 0 are free on c (job 2 holds 1); it would fit on 1 node kept for maintenance"
        " from 2027-01-15 08:01:40 UTC until 2027-01-15 08:08:20 UTC"
    )


@pytest.mark.parametrize(
    ("limit", "busy_for", "reserved_at"),
    [
        pytest.param(200, 900, 500, id="when the claim ends"),
        pytest.param(200, 300, 300, id="when the unclaimed node comes free"),
        pytest.param(40, 900, 50, id="before the claim, if its limit allows"),
        pytest.param(60, 900, 500, id="not on a node that comes free too near the claim"),
    ],
)
def test_backfill_reserves_around_a_claim(limit, busy_for, reserved_at):
    pool = node("a"), node("b"), running(1, "a", limit=50), running(2, "b", limit=busy_for)
    things, claims = (*pool, job(3, limit=limit)), claim("a", 100, 500)
    reason = cycle("backfill", *things, claims=claims).waits[3]
    assert reason.figures["reserved_at"] == NOW + reserved_at
    assert expected("backfill", *things, claims=claims) == {3: reserved_at}


@every_policy
def test_a_forecast_lets_short_jobs_pass_once_the_first_would_run_into_the_claim(policy):
    pool = node("a", 2), running(1, "a", limit=90), job(2, 9, cpus=2, limit=80), job(3, limit=70)
    found = expected(policy, *pool, claims=claim("a", 100, 500))
    assert found == {2: 500, 3: 0 if POLICIES[policy].reserves_ahead else 20}


def test_behind_a_claim_without_an_end_there_is_no_forecast():
    [note] = expected("fcfs", node("a"), job(1), claims=[Claim(frozenset("a"), NOW)]).values()
    assert "kept for maintenance" in note


@every_policy
def test_shorter_jobs_pass_only_on_the_nodes_that_are_closed_to_the_first(policy):
    pool = node("a", 2), node("b", 2), running(1, "b", limit=50)
    queue = job(2, 9, cpus=2, limit=200), *(job(n, limit=90) for n in (3, 4, 5))
    decisions = cycle(policy, *pool, *queue, claims=claim("a", 100, 500))
    assert decisions.starts == {3: [Placement("a")], 4: [Placement("a")]}
    assert expected(policy, *pool, *queue, claims=claim("a", 100, 500))[2] == 50


def test_the_grace_that_a_job_asks_for_must_end_before_the_window_too():
    queue = job(1, limit=90, grace_s=10), job(2, limit=90, grace_s=9)
    assert list(cycle("strict", node("a", 2), *queue, claims=claim("a", 100, 500)).starts) == [2]


@every_policy
def test_behind_a_reset_a_job_keeps_its_place(policy):
    things = node("a"), node("b"), job(1, 9, nodes=2, limit=50), job(2, limit=50)
    resets = [Claim.for_reset(frozenset("a"), NOW + 60)]
    decisions = cycle(policy, *things, claims=resets, reset_s=60)
    assert decisions.starts == {}
    assert (decisions.waits[1].code, decisions.waits[1].in_line) == ("resetting", True)
    assert "kept for a reset until 2027-01-15 08:01 UTC" in decisions.waits[1].message
    pool = simulation(policy, *things, claims=resets, reset_s=60)
    assert forecast(pool, [1, 2]).starts == {1: NOW + 60, 2: NOW + 60 + 50 + 60}


def test_a_limit_that_ends_before_the_claim_is_suggested():
    ours = job(1, limit=3 * HOUR)
    pool = simulation("strict", node("a"), ours, claims=claim("a", HOUR, 5 * HOUR))
    [found] = suggest(Trials(pool), ours, NOW + 5 * HOUR)
    assert (found.start, found.change) == (NOW, {"time_limit_s": 55 * 60})


@every_policy
def test_a_replay_waits_for_a_claims_end(policy):
    machine = snapshot(node("a"), claims=claim("a", 100, 500))
    found = replay(PoolChain(policy), Workload(machine, [job(1, limit=200)], {1: 10}))
    assert found["mean_wait_s"] == 500
