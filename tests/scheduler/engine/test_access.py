import pytest

from scheduler.engine import Chain, run_cycle
from scheduler.engine.forecast import forecast
from scheduler.engine.policies import POLICIES, HandoverChain, PoolChain, admission
from tests.scheduler.engine.builders import NOW, job, node, running, simulation, snapshot

BARRED = {"ann": "its owner's account is deactivated"}


@pytest.mark.parametrize(
    "chain",
    [*map(PoolChain, POLICIES), HandoverChain("Grid", 1, [], []), Chain(admission(), "admission")],
    ids=lambda chain: chain.name,
)
def test_a_barred_owners_job_is_set_aside_and_blocks_nobody(chain):
    state = snapshot(node(), job(1, 9, owner="ann"), job(2, owner="bob"), barred=BARRED)
    decisions = run_cycle(chain, state)
    assert list(decisions.starts) == [2]
    reason = decisions.waits[1]
    assert (reason.code, reason.message, reason.in_line) == ("access", BARRED["ann"], False)


def test_a_barred_owners_job_has_no_forecast():
    things = node(), running(1, limit=10), job(2, 9, owner="ann"), job(3)
    starts, notes = forecast(simulation("fcfs", *things, barred=BARRED), [2, 3])
    assert (starts, notes) == ({3: NOW + 10}, {2: BARRED["ann"]})
