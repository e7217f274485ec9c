"""What backfill, forecasts and suggestions promise, over random pools.

The truth comes from whole cycles on new chains, which share no shortcut with a simulation.
"""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.engine import After, Awaited, Quota, Reason, Running, run_cycle
from scheduler.engine.forecast import forecast
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.simulation import Simulation
from scheduler.engine.snapshot import NEVER
from scheduler.engine.suggestions import changed, suggest
from scheduler.engine.trials import Trials
from tests.scheduler.engine.builders import NOW, job, node, snapshot, switches

STEP = 100
randoms, policies = st.randoms(use_true_random=True), st.sampled_from(list(POLICIES))


def some_job(chance, number, *, plain):
    rarely = [None] * 5
    fields = {
        "priority": chance.choice([0, 0, 0, 1, 2]),
        "limit": chance.choice([None, *[STEP * n for n in (1, 2, 3, 4, 6, 9)] * 3]),
        "nodes": chance.choice([1, 1, 1, 2, 3]),
        "cpus": chance.randint(1, 4),
        "memory_mb": 64 * chance.randint(0, 4),
        "gpus": chance.choice([0, 0, 1, 2]),
        "labels": chance.choice([(), (), (), ("fast",)]),
        "owner": chance.choice(["ann", "bob", "eve"]),
        "array": chance.choice([*rarely, 1, 1]),
    }
    if not plain:
        fields["not_before"] = chance.choice([*rarely, NOW + 3 * STEP])
        fields["after"] = chance.choice([*rarely, After((chance.randrange(number),))])
    return job(number, waited=STEP * (30 - number), **fields)


def some_pool(chance, *, plain=False):
    """`plain` leaves out all that can put another job first as time passes."""
    nodes = [
        node(name, chance.choice([4, 6]), memory_mb=384, gpus=chance.choice([0, 2, 2]), labels=tags)
        for name in "abcde"[: chance.randint(1, 5)]
        for tags in [frozenset(chance.choice([[], ["fast"]]))]
    ]
    tree = {"s1": "a b", "s2": "c d e"} | chance.choice([{}, {"root": ["s1", "s2"]}])
    jobs = [some_job(chance, number, plain=plain) for number in range(1, 25)]
    state = snapshot(
        *nodes,
        *jobs[:8],
        aging_step_s=7 * STEP,
        aging_cap=0 if plain else 5,
        awaited={0: Awaited("succeeded")} | {each.id: Awaited("queued") for each in jobs},
        array_caps={} if plain else {1: 2},
        quotas=[] if plain else chance.choice([[], [Quota(cpus=6)], [Quota(jobs=1, user="ann")]]),
        switches=chance.choice([None, switches(**tree)]),
    )
    state, _ = after_a_cycle("strict", state)
    return replace(state, queue=[*state.queue, *jobs[8:]])


def whole_cycle(policy, state, site=()):
    chain = PoolChain(policy, site)
    chain.may_walk = False
    return run_cycle(chain, state)


def after_a_cycle(policy, state):
    decisions = whole_cycle(policy, state)
    starts = decisions.starts
    started = [
        Running(each, starts[each.id], state.now) for each in state.queue if each.id in starts
    ]
    queue = [each for each in state.queue if each.id not in starts]
    return replace(state, running=[*state.running, *started], queue=queue), decisions


def a_step_later(state, ends_early=lambda: False):
    now = state.now + STEP
    ended = [each.job.id for each in state.running if each.latest_end <= now or ends_early()]
    left = [each for each in state.running if each.job.id not in ended]
    awaited = {**state.awaited, **dict.fromkeys(ended, Awaited("succeeded"))}
    return replace(state, now=now, running=left, awaited=awaited)


@given(randoms, policies)
def test_the_walk_starts_just_what_the_passes_would(chance, policy):
    state = some_pool(chance)
    walked, passed = run_cycle(PoolChain(policy), state), whole_cycle(policy, state)
    assert walked == passed
    assert sorted([*walked.starts, *walked.waits]) == sorted(each.id for each in state.queue)


@settings(max_examples=60)
@given(randoms, policies)
def test_every_forecast_comes_true_if_jobs_run_to_their_limits(chance, policy):
    state = some_pool(chance)
    wanted = [each.id for each in state.queue]
    expected, notes = forecast(Simulation(PoolChain(policy), state), wanted)
    assert sorted([*expected, *notes]) == sorted(wanted)
    actual = {}
    while state.now <= max(expected.values(), default=NOW) + 10 * STEP:
        state, decisions = after_a_cycle(policy, state)
        actual |= dict.fromkeys(decisions.starts, state.now)
        state = a_step_later(state)
    assert actual == expected


@settings(max_examples=60)
@given(randoms)
def test_backfill_never_delays_the_reserved_job(chance):
    state, promised = some_pool(chance, plain=True), {}
    for number in range(30, 60):
        state, decisions = after_a_cycle("backfill", state)
        for job_id, reason in decisions.waits.items():
            assert promised.get(job_id, NEVER) > state.now
            if reason.topic == "reserved" and (at := reason.figures["reserved_at"]):
                assert at <= promised.get(job_id, NEVER)
                promised[job_id] = at
        state = a_step_later(state, ends_early=lambda: chance.random() < 0.1)
        newcomer = some_job(chance, number, plain=True)._replace(priority=0)
        state = replace(state, queue=[*state.queue, newcomer])


@settings(max_examples=40)
@given(randoms, policies)
def test_a_suggestion_to_start_now_starts_the_job_now_and_a_minute_later(chance, policy):
    state, _ = after_a_cycle(policy, some_pool(chance))
    for ours in state.queue[:3]:
        pool = Simulation(PoolChain(policy), state)
        expected = forecast(pool, [ours.id]).starts.get(ours.id, NEVER)
        for each in suggest(Trials(pool), ours, expected):
            assert each.start < expected
            if each.start == NOW:
                queue = [changed(j, each.change) if j is ours else j for j in state.queue]
                for now in (NOW, NOW + 60):
                    assert (
                        ours.id in whole_cycle(policy, replace(state, now=now, queue=queue)).starts
                    )


class Refuses:
    """A site plugin, so quotas and array caps have counted a job by the time it refuses."""

    name = "Refuses"

    def __init__(self, refused):
        self.refused = refused

    def reserve(self, snapshot, job):
        return Reason(self.name, "no", "no") if job.id in self.refused else None


@given(randoms, policies)
def test_a_refused_job_leaves_nothing_reserved(chance, policy):
    state = some_pool(chance)
    refused = {each.id for each in state.queue if chance.random() < 0.3}
    chain = PoolChain(policy, [Refuses(refused)])
    starts = run_cycle(chain, state).starts
    assert not refused & starts.keys()

    started = [Running(each, starts[each.id], NOW) for each in state.queue if each.id in starts]
    (afresh := PoolChain(policy)).refresh(replace(state, running=[*state.running, *started]))
    assert chain.policy.capacity.ledger.rooms == afresh.policy.capacity.ledger.rooms
    for ours, theirs in zip(chain.policy.limits, afresh.policy.limits, strict=True):
        assert [*map(ours.allows, state.queue)] == [*map(theirs.allows, state.queue)]
