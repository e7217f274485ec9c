from itertools import count

import pytest

from scheduler.engine import After, Awaited, Quota, Reason, Share
from scheduler.engine.forecast import TOO_FAR, forecast
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.simulation import Simulation
from tests.scheduler.engine.builders import NOW, job, node, running, simulation, snapshot


def expected(*things, policy="strict", **rest):
    """Seconds from now, or why there is no telling."""
    pool = simulation(policy, *things, **rest)
    starts, notes = forecast(pool, list(pool.queue.by_id))
    return {n: at - NOW for n, at in starts.items()} | notes


@pytest.mark.parametrize("policy", POLICIES)
def test_each_job_is_expected_when_the_limits_before_it_have_run_out(policy):
    queue = job(2, limit=1200), job(3)
    assert expected(node(), running(1, limit=900, ran=300), *queue, policy=policy) == {
        2: 600,
        3: 1800,
    }
    unknown = "it waits for job 1, which has no time limit"
    assert expected(node(), running(1), *queue, policy=policy) == {2: unknown, 3: unknown}


def test_the_note_names_the_job_that_runs_today_before_one_that_would_age_past():
    found = expected(node(cpus=2), running(9, cpus=1), job(2, 5, cpus=2), job(3, cpus=1))
    assert found[2] == "it waits for job 9, which has no time limit"
    assert found[3] > 0


def test_a_waiting_job_without_a_limit_hides_those_behind_it():
    found = expected(node(), running(1, limit=10), job(2, 1), job(3))
    assert found == {2: 10, 3: "it waits for job 2, which has no time limit"}


def test_aging_counts():
    things = node(), running(1, limit=250), job(2, 0, limit=10), job(3, 1, limit=10)
    assert expected(*things) == {3: 250, 2: 260}
    assert expected(*things, aging_step_s=100) == {2: 250, 3: 260}


def test_aging_alone_can_start_a_job():
    things = node(cpus=2), running(1), job(2, 2, cpus=2), job(3, waited=30)
    assert expected(*things, aging_step_s=100)[3] == 170


def test_dependencies_count_also_across_pools():
    queue = (
        job(2, after=After((1,)), limit=5),
        job(3, after=After((2, 8))),
        job(4, after=After((9,))),
    )
    awaited = {1: Awaited("running"), 2: Awaited("queued"), 9: Awaited("queued")}
    awaited[8] = Awaited("running", NOW + 500)
    assert expected(node(cpus=4), running(1, limit=100), *queue, awaited=awaited) == {
        2: 100,
        3: 500,
        4: "it waits for job 9, for which there is no forecast",
    }


def test_a_job_that_waits_for_a_failure_is_not_expected():
    things = node(cpus=2), running(1, limit=9), job(2, after=After((1,), "failure"))
    assert expected(*things, awaited={1: Awaited("running")}) == {2: "it runs only if job 1 fails"}


def test_not_before_times_quotas_and_array_caps_count():
    queue = [job(1, not_before=NOW + 70), job(2, owner="a", limit=5), job(3, owner="a")]
    queue += [job(n, array=1, limit=20) for n in (4, 5)]
    found = expected(node(cpus=9), *queue, quotas=[Quota(jobs=1, user="a")], array_caps={1: 1})
    assert found == {1: 70, 2: 0, 3: 5, 4: 0, 5: 20}


def test_under_fair_share_users_take_turns():
    queue = [job(n, owner="ann" if n < 3 else "bob", limit=100) for n in range(6)]
    found = expected(node(), *queue, fair_share=True, shares={"bob": Share(1, 50)})
    assert sorted(found, key=found.get) == [0, 3, 1, 4, 2, 5]


def test_a_job_that_is_set_aside_is_told_why():
    found = expected(node(), job(1, held=True), job(2, cpus=2))
    assert found[1].startswith("held until")
    assert found[2].startswith("can never fit")


def test_a_job_past_its_limit_is_taken_to_end_at_once():
    assert expected(node(), running(1, limit=10, ran=99), job(2)) == {2: 1}


def test_when_time_is_up_the_rest_are_told_so():
    pool, calls = simulation("fcfs", node(), *(job(n, limit=10) for n in range(5))), count()
    starts, notes = forecast(pool, range(5), is_time_up=lambda: next(calls) >= 2)
    assert (list(starts), notes) == ([0, 1, 2], {3: TOO_FAR, 4: TOO_FAR})


class OneAtATime:
    name = "OneAtATime"

    def refresh(self, snapshot):
        self.busy = bool(snapshot.running)

    def reserve(self, snapshot, job):
        was_busy, self.busy = self.busy, True
        return Reason(self.name, "busy", "one at a time") if was_busy else None


def test_a_sites_plugin_takes_part_without_knowing_of_simulations():
    state = snapshot(node(cpus=8), job(1, limit=10), job(2, limit=10), job(3))
    starts, _ = forecast(Simulation(PoolChain("backfill", [OneAtATime()]), state), [1, 2, 3])
    assert starts == {1: NOW, 2: NOW + 10, 3: NOW + 20}
