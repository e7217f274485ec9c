"""What each policy does about a job that a site's plugin stops in `reserve`."""

import pytest

from scheduler.engine import Aside, Filtered, Reason, run_cycle
from scheduler.engine.forecast import forecast
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.simulation import Simulation
from tests.scheduler.engine.builders import NOW, job, node, running, snapshot


class Refuses:
    name = "Site"
    code = "licence"

    def reserve(self, snapshot, job):
        return self.stop() if job.name == "stopped" else None

    def stop(self):
        return Reason(self.name, self.code, "no licence is free")


class Raises(Refuses):
    code = "error"

    def stop(self):
        raise ConnectionError("the licence server is down")


class RefusesAndFilters(Refuses):
    def filter(self, snapshot, jobs):
        return Filtered(jobs)


class SetsAside(Refuses):
    def stop(self):
        return Aside(self.name, self.code, "no licence is free")


keeps_its_place = pytest.mark.parametrize("plugin", [Refuses, Raises, RefusesAndFilters])


def cycle(policy, plugin, *things):
    return run_cycle(PoolChain(policy, [plugin()]), snapshot(*things))


@keeps_its_place
def test_under_fcfs_nobody_overtakes_it(plugin):
    decisions = cycle("fcfs", plugin, node(cpus=4), job(1), job(2, name="stopped"), job(3))
    assert list(decisions.starts) == [1]
    assert (decisions.waits[2].code, decisions.waits[2].in_line) == (plugin.code, True)
    behind = decisions.waits[3]
    assert (behind.code, behind.blocked_by) == ("turn", [2])
    assert behind.message == "job 2 is ahead and cannot start yet, and no job may overtake it"


@keeps_its_place
def test_under_fcfs_no_forecast_has_it_overtaken(plugin):
    state = snapshot(node(), running(1, limit=10), job(2, name="stopped"), job(3))
    assert forecast(Simulation(PoolChain("fcfs", [plugin()]), state), [2, 3]).starts == {}


@keeps_its_place
def test_under_strict_only_its_own_tier_passes_it(plugin):
    decisions = cycle("strict", plugin, node(cpus=4), job(1, 5, name="stopped"), job(2, 5), job(3))
    assert list(decisions.starts) == [2]
    assert (decisions.waits[3].code, decisions.waits[3].blocked_by) == ("priority", [1])


@keeps_its_place
def test_under_backfill_it_has_the_reservation_while_it_does_not_fit(plugin):
    pool = node(cpus=4), running(1, cpus=2, limit=100), job(2, cpus=4, name="stopped")
    decisions = cycle("backfill", plugin, *pool, job(3, limit=200), job(4, limit=50))
    assert list(decisions.starts) == [4]
    assert decisions.waits[2].code == plugin.code
    behind = decisions.waits[3]
    assert (behind.code, behind.blocked_by) == ("reservation", [2])
    assert behind.figures["reserved_at"] == NOW + 100


@keeps_its_place
def test_under_backfill_it_keeps_nothing_idle_while_it_fits(plugin):
    decisions = cycle("backfill", plugin, node(cpus=2), job(1, name="stopped"), job(2))
    assert list(decisions.starts) == [2]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_job_that_is_set_aside_blocks_nobody(policy):
    pool = node(cpus=4), running(1, cpus=2, limit=100), job(2, 5, cpus=4, name="stopped")
    decisions = cycle(policy, SetsAside, *pool, job(3))
    assert list(decisions.starts) == [3]
    assert (decisions.waits[2].code, decisions.waits[2].in_line) == ("licence", False)
