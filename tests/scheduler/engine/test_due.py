from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.engine import Claim, run_cycle
from scheduler.engine.due import FAIR_SHARE_S, next_due
from scheduler.engine.policies import PoolChain
from scheduler.engine.snapshot import NEVER
from tests.scheduler.engine.builders import NOW, job, snapshot
from tests.scheduler.engine.random_pools import STEP, carried_out, policies, pools


@pytest.mark.parametrize(
    ("waiting", "pool", "due_in_s"),
    [
        (job(1, waited=130), {}, 70),
        (job(1, waited=530), {}, NEVER),
        (job(1, priority=2), {}, NEVER),
        (job(1, priority=2, not_before=NOW + 5), {}, 5),
        (job(1, priority=2, not_before=NOW - 5), {}, NEVER),
        (job(1, priority=2), {"fair_share": True}, FAIR_SHARE_S),
        (job(1, priority=2, limit=6), {"claims": [Claim(frozenset("a"), NOW + 8, NOW + 9)]}, 2),
        (job(1, priority=2), {"claims": [Claim(frozenset("a"), NOW - 5, NOW + 9)]}, 9),
    ],
)
def test_what_falls_due(waiting, pool, due_in_s):
    assert next_due(snapshot(waiting, aging_step_s=100, aging_cap=5, **pool)) == NOW + due_in_s


@settings(max_examples=150)
@given(pools(fair_share=False), policies, st.sampled_from([0.01, 0.5, 0.99]))
def test_no_job_could_start_before_the_pool_is_due(state, policy, fraction):
    after = carried_out(state, run_cycle(PoolChain(policy), state))
    # A job that reaches its limit is stopped, and that is a change.
    limits = [NOW + each.job.time_limit_s for each in after.running if each.job.time_limit_s]
    due = min(next_due(state), NOW + 20 * STEP, *limits)
    later = replace(after, now=NOW + fraction * (due - NOW))
    assert run_cycle(PoolChain(policy), later).starts == {}
