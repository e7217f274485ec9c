"""A cycle gives the same starts, placements and reasons as the slow passes in oracle.py."""

import logging
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.engine import run_cycle
from scheduler.engine.policies import POLICIES, HandoverChain, PoolChain
from tests.scheduler.engine import oracle
from tests.scheduler.engine.random_pools import policies, pools, seeded_pool
from tests.scheduler.engine.sample_plugins import SAMPLES

sites = st.lists(st.sampled_from(SAMPLES), max_size=2)


@pytest.fixture(autouse=True, scope="module")
def no_tracebacks():
    """Formatting those of the plugins that raise would take most of the time."""
    logging.disable(logging.ERROR)
    yield
    logging.disable(logging.NOTSET)


def compare(policy, state, site):
    decisions = run_cycle(PoolChain(policy, [make() for make in site]), state)
    expected = oracle.pool_cycle(policy, state, [make() for make in site])
    assert list(decisions.starts.items()) == list(expected.starts.items())
    assert oracle.as_under_backfill(decisions) == expected
    return decisions


@settings(max_examples=60)
@given(policies, pools(), sites)
def test_a_pool_decides_as_the_oracle_does(policy, state, site):
    compare(policy, state, site)


@pytest.mark.full
@pytest.mark.parametrize("policy", POLICIES)
def test_a_thousand_seeded_pools_decide_as_the_oracle_does(policy):
    rng, seen = random.Random(policy), Counter()
    for _ in range(1000):
        decisions = compare(policy, seeded_pool(rng), rng.sample(SAMPLES, rng.randint(0, 2)))
        seen.update({reason.code for reason in decisions.waits.values()})
        seen["started"] += bool(decisions.starts)
    wanted = ["started", "resources", "quota", "array", "maintenance", "no", "filtered", "error"]
    assert min(seen[code] for code in [*wanted, POLICIES[policy].held_back_code]) >= 20, seen


@settings(max_examples=40)
@given(pools(), sites, st.integers(0, 6))
def test_a_handover_decides_as_the_oracle_does(state, site, window):
    chain = HandoverChain("Grid", window, [99], [make() for make in site])
    expected = oracle.handover_cycle("Grid", window, [99], state, [make() for make in site])
    assert run_cycle(chain, state) == expected
