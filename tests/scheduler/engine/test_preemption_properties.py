"""What preemption promises, over seeded random pools that are stepped through time."""

import random
from collections import Counter
from dataclasses import replace
from itertools import combinations

import pytest

from scheduler.engine import Awaited, run_cycle
from scheduler.engine.forecast import forecast
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.simulation import Simulation
from tests.scheduler.engine.builders import NOW
from tests.scheduler.engine.random_pools import JOB, STEP, carried_out, make_job, seeded_pool
from tests.scheduler.engine.test_classes import LiveEngine

every_policy = pytest.mark.parametrize("policy", POLICIES)
sizes = pytest.mark.parametrize("pools", [25, pytest.param(70, marks=pytest.mark.full)])


def varied(job, rng):
    limit = job.time_limit_s and job.time_limit_s * rng.choice([1, 3])
    return job._replace(preemptible=rng.random() < 0.7, time_limit_s=limit)


def preempting_pool(rng):
    state = seeded_pool(rng)
    rules = state.pool._replace(
        fair_share=False,
        preemption=True,
        preempt_min_runtime_s=STEP * rng.choice([1, 2]),
        preempt_grace_s=STEP * rng.choice([1, 2]),
        preemptible_beyond_quota=rng.random() < 0.3,
    )
    running = [each._replace(job=varied(each.job, rng)) for each in state.running]
    return replace(state, pool=rules, running=running, queue=[varied(j, rng) for j in state.queue])


def a_step_later(state, early=()):
    now = state.now + STEP
    over = [r for r in state.running if r.latest_end <= now or r.job.id in early]
    back = [r.job._replace(after=None, not_before=None) for r in over if r.requeues]
    ended = {r.job.id: Awaited("succeeded") for r in over if not r.requeues}
    return replace(
        state,
        now=now,
        running=[each for each in state.running if each not in over],
        queue=sorted([*state.queue, *back], key=lambda job: (job.submitted_at, job.id)),
        awaited={**state.awaited, **ended},
    )


def history(policy, rng, steps=20):
    """Yield each cycle of a pool in which jobs arrive, and some end or stop early."""
    state, live = preempting_pool(rng), LiveEngine(policy)
    for number in range(30, 30 + steps):
        decisions = run_cycle(PoolChain(policy), state)
        warm = live.cycle(state)
        assert (warm.starts, warm.promises) == (decisions.starts, decisions.promises)
        assert warm.victims == decisions.victims
        yield state, decisions
        early = [each.job.id for each in state.running if rng.random() < 0.1]
        state = a_step_later(carried_out(state, decisions), early)
        fields = {name: rng.choice(of) for name, of in JOB.items()} | {"after": None}
        newcomer = varied(make_job(number, fields), rng)._replace(submitted_at=state.now)
        state = replace(state, queue=[*state.queue, newcomer])


def fits(job, state, holders):
    """Say by brute force whether the job has connected nodes beside these holders."""
    request = job.request

    def has_room(node, parts=1):
        here = [j.request for j, places in holders for p in places if p.node == node.name]
        return (
            node.available
            and node.accepts(request)
            and all(
                sum(getattr(each, name) for each in [*here, *[request] * parts])
                <= getattr(node, name)
                for name in ("cpus", "memory_mb", "gpus")
                if getattr(request, name)
            )
        )

    def are_connected(names):
        tops = state.switches.all if state.switches and len(names) > 1 else None
        return tops is None or any(set(names) <= each.nodes for each in tops)

    if request.packs:
        counts = range(1, request.nodes + 1)
        return sum(has_room(node, n) for node in state.nodes for n in counts) >= request.nodes
    roomy = [each.name for each in state.nodes if has_room(each)]
    return any(map(are_connected, combinations(roomy, request.nodes)))


@sizes
@pytest.mark.parametrize("policy", ["strict", "fcfs"])
def test_no_victim_could_have_been_spared(policy, pools):
    """Backfill may stop more, where the cheapest nodes are reserved for an earlier job."""
    rng, checked = random.Random(policy), 0
    for _ in range(pools):
        for state, decisions in history(policy, rng):
            queue = {each.id: each for each in state.queue}
            placed = decisions.starts | {n: p.placements for n, p in decisions.promises.items()}
            # With several, one's place would change if another had been given different nodes.
            if len(set(decisions.victims.values())) > 1 or state.claims:
                continue
            for victim, job_id in decisions.victims.items():
                gone = decisions.victims.keys() - {victim}
                staying = [r for r in state.running if not (r.stop_by or r.job.id in gone)]
                holders = [(r.job, r.placements) for r in staying]
                holders += [(queue[n], places) for n, places in placed.items() if n != job_id]
                assert not fits(queue[job_id], state, holders)
                checked += 1
    assert checked > pools / 16


@sizes
@every_policy
def test_whoever_preempts_starts_in_time_and_no_two_preempt_each_other(policy, pools):
    rng, seen = random.Random(policy), Counter()
    for _ in range(pools):
        due, pairs = {}, set()
        for state, decisions in history(policy, rng):
            running = {each.job.id: each for each in state.running}
            asked = {each.id: each.priority for each in state.queue}
            for victim, job_id in decisions.victims.items():
                assert running[victim].job.preemptible
                assert running[victim].job.priority <= asked[job_id]
                assert state.now - running[victim].started_at >= state.pool.preempt_min_runtime_s
                assert (victim, job_id) not in pairs
                pairs.add((job_id, victim))
                due[job_id] = state.now + state.pool.preempt_grace_s
            seen["started"] += sum(due.pop(job_id, 0) > 0 for job_id in decisions.starts)
            assert due.keys() <= decisions.promises.keys()
            assert all(at > state.now for at in due.values())
    assert seen["started"] > pools / 10


@sizes
@every_policy
def test_no_node_is_oversubscribed_and_no_job_runs_into_a_window(policy, pools):
    rng, near_a_window = random.Random(policy), 0
    for _ in range(pools):
        for state, decisions in history(policy, rng):
            running = carried_out(state, decisions).running
            for node in state.nodes:
                here = [(r, p) for r in running for p in r.placements if p.node == node.name]
                assert sum(r.job.request.cpus for r, _ in here) <= node.cpus
                assert sum(r.job.request.memory_mb for r, _ in here) <= node.memory_mb
                gpus = [gpu for _, place in here for gpu in place.gpus]
                assert len(gpus) == len(set(gpus))
                for claim in (c for c in state.claims if node.name in c.nodes):
                    for each in (r for r, _ in here if r.job.id in decisions.starts):
                        assert each.latest_end < claim.start or claim.end <= state.now
                        near_a_window += claim.end > state.now
    assert near_a_window > pools / 2


@sizes
@every_policy
def test_with_limits_kept_and_no_arrivals_every_forecast_comes_true(policy, pools):
    rng, preemptions = random.Random(policy), 0
    for _ in range(pools):
        *_, (state, _) = history(policy, rng, steps=rng.randint(1, 6))
        wanted = {each.id for each in state.queue}
        starts = forecast(Simulation(PoolChain(policy), state), wanted).starts
        expected, actual = {n: at for n, at in starts.items() if n in wanted}, {}
        while state.now <= max(expected.values(), default=NOW) + 10 * STEP:
            decisions = run_cycle(PoolChain(policy), state)
            actual = dict.fromkeys(wanted.intersection(decisions.starts), state.now) | actual
            preemptions += len(decisions.victims)
            state = a_step_later(carried_out(state, decisions))
        assert actual == expected
    assert preemptions > pools / 8
