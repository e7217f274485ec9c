"""What backfill, forecasts and suggestions promise, over random pools.

The truth comes from the oracle's cycles on new chains, which share no shortcut with a simulation.
"""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.engine import Awaited, run_cycle
from scheduler.engine.forecast import forecast
from scheduler.engine.policies import PoolChain
from scheduler.engine.protocol import NO_REASON
from scheduler.engine.simulation import Simulation
from scheduler.engine.snapshot import NEVER
from scheduler.engine.suggestions import changed, suggest
from scheduler.engine.trials import Trials
from scheduler.engine.usage import UsageWeights, accrued, decayed
from tests.scheduler.engine import oracle
from tests.scheduler.engine.builders import NOW
from tests.scheduler.engine.random_pools import (
    JOB,
    STEP,
    carried_out,
    fields,
    make_job,
    policies,
    pools,
)
from tests.scheduler.engine.sample_plugins import (
    DropsInFilter,
    Licences,
    LicencesThatFollow,
    Refuses,
    SetsAside,
)

FIXED_ORDER = {
    "short_first": False,
    "aging_cap": 0,
    "fair_share": False,
    "array_caps": {},
    "quotas": [],
    "claims": [],
    "not_before": None,
    "after": None,
}
"""Leaves out all that can put another job first as time passes."""


def sites(*plugins):
    return st.lists(st.sampled_from(plugins), max_size=1)


def after_a_cycle(policy, state, site=()):
    return carried_out(state, oracle.pool_cycle(policy, state, [make() for make in site]))


def a_step_later(state, early=()):
    now = state.now + STEP
    ended = [r.job.id for r in state.running if r.latest_end <= now or r.job.id in early]
    left = [each for each in state.running if each.job.id not in ended]
    awaited = {**state.awaited, **dict.fromkeys(ended, Awaited("succeeded"))}
    return replace(state, now=now, running=left, awaited=awaited)


@settings(max_examples=80)
@given(policies, pools(fair_share=False), sites(Licences, LicencesThatFollow, DropsInFilter))
def test_every_forecast_comes_true_if_jobs_run_to_their_limits(policy, state, site):
    wanted = [each.id for each in state.queue]
    chain = PoolChain(policy, [make() for make in site])
    expected, notes = forecast(Simulation(chain, state), wanted)
    assert sorted([*expected, *notes]) == sorted(wanted)
    actual = {}
    while state.now <= max(expected.values(), default=NOW) + 10 * STEP:
        state = after_a_cycle(policy, state, site)
        actual |= {r.job.id: r.started_at for r in state.running if r.job.id in wanted}
        state = a_step_later(state)
    assert actual == expected


@settings(max_examples=60)
@given(policies, pools(fair_share=True))
def test_under_fair_share_a_simulation_starts_what_live_cycles_would(policy, state):
    """Ranks drift between events, so both have a cycle at every step."""
    pool, rates = Simulation(PoolChain(policy), state), UsageWeights.of(state.nodes)
    half_life_s = state.pool.half_life_s
    for _ in range(15):
        pool.cycle(state.now)
        state = after_a_cycle(policy, state)
        assert {each.job.id: each for each in state.running} == pool.running
        later = a_step_later(state)
        used = {n: decayed(each.used, STEP, half_life_s) for n, each in state.shares.items()}
        for each in state.running:
            if each not in later.running:
                cost = accrued(
                    rates.rate(each.job.request), later.now - each.started_at, half_life_s
                )
                used[each.job.owner] += cost
        shares = {name: each._replace(used=used[name]) for name, each in state.shares.items()}
        state = replace(later, shares=shares)


arrivals = st.lists(
    st.tuples(fields(JOB, FIXED_ORDER | {"priority": -1}), st.sets(st.integers(1, 45), max_size=3)),
    min_size=8,
    max_size=15,
)


@settings(max_examples=50)
@given(pools(**FIXED_ORDER), arrivals)
def test_backfill_never_delays_the_reserved_job(state, arrivals):
    promised = {}
    for number, (newcomer, ending_early) in enumerate(arrivals, start=30):
        decisions = run_cycle(PoolChain("backfill"), state)
        for job_id, reason in decisions.waits.items():
            assert promised.get(job_id, NEVER) > state.now
            if reason.topic == "reserved" and (at := reason.figures["reserved_at"]):
                assert at <= promised.get(job_id, NEVER)
                promised[job_id] = at
        state = a_step_later(carried_out(state, decisions), ending_early)
        state = replace(state, queue=[*state.queue, make_job(number, newcomer)])


@settings(max_examples=30)
@given(policies, pools())
def test_a_suggestion_to_start_now_starts_the_job_now_and_a_minute_later(policy, state):
    state = after_a_cycle(policy, state)
    for ours in state.queue[:3]:
        pool = Simulation(PoolChain(policy), state)
        expected = forecast(pool, [ours.id]).starts.get(ours.id, NEVER)
        for each in suggest(Trials(pool), ours, expected):
            assert each.start < expected
            if each.start == NOW:
                queue = [changed(j, each.change) if j is ours else j for j in state.queue]
                for now in (NOW, NOW + 60):
                    later = after_a_cycle(policy, replace(state, now=now, queue=queue))
                    assert ours.id in [started.job.id for started in later.running]


@settings(max_examples=50)
@given(policies, pools(), st.sampled_from([Refuses, SetsAside, Licences]))
def test_a_cycle_leaves_nothing_reserved_but_for_its_starts(policy, state, make):
    """Quotas and array caps have counted a job by the time a site's plugin refuses it."""
    chain, fresh = PoolChain(policy, [make()]), PoolChain(policy, [make()])
    later = carried_out(state, run_cycle(chain, state))
    fresh.refresh(later)
    assert chain.capacity.ledger.free == fresh.capacity.ledger.free
    for each in later.queue:
        ours, theirs = (c.prefilter(later, each) or NO_REASON for c in (chain, fresh))
        assert (ours.message, set(ours.blocked_by)) == (theirs.message, set(theirs.blocked_by))
