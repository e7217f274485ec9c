"""Quotas, array caps, not-before times, dependencies, labels and fair share."""

import pytest

from scheduler.engine import After, Awaited, Filtered, Placement, Quota, Running, Share, run_cycle
from scheduler.engine.policies import POLICIES, HandoverChain, PoolChain
from scheduler.engine.usage import UsageWeights, accrued, decayed
from tests.scheduler.engine.builders import DAY, NOW, cycle, job, node, running, snapshot, strict

every_policy = pytest.mark.parametrize("policy", POLICIES)


class LetsAllPass:
    name = "LetsAllPass"

    def filter(self, snapshot, jobs):
        return Filtered(jobs)


@every_policy
@pytest.mark.parametrize("site", [[], [LetsAllPass()]], ids=["alone", "with a filter"])
def test_a_job_over_its_quota_blocks_nobody(policy, site):
    queue = job(1, 9, owner="ann"), job(2, 9, owner="ann"), job(3, 0, owner="bob")
    state = snapshot(node(cpus=4), *queue, quotas=[Quota(jobs=1, user="ann")])
    decisions = run_cycle(PoolChain(policy, site), state)
    assert list(decisions.starts) == [1, 3]
    reason = decisions.waits[2]
    assert (reason.code, reason.in_line, reason.blocked_by) == ("quota", False, [1])
    assert reason.message == "ann has a quota of 1 job at once, with 1 running"


def test_a_groups_quota_is_for_all_its_members_together():
    lab = Quota(gpus=3, group="lab", members=frozenset({"ann", "bob"}))
    holders = running(1, gpus=[0, 1], owner="ann"), running(2, owner="ann")
    queue = job(3, gpus=2, owner="bob"), job(4, gpus=2, owner="eve"), job(5, owner="bob")
    decisions = strict(node(cpus=8, gpus=8), *holders, *queue, quotas=[lab])
    assert list(decisions.starts) == [4, 5]
    assert decisions.waits[3].blocked_by == [1]
    assert decisions.waits[3].message == (
        "the group lab has a quota of 3 GPUs at once, with 2 in use, and it needs 2 more"
    )


def test_a_users_own_quota_replaces_the_one_for_each_user():
    queue = [job(n, owner=owner) for n, owner in enumerate(["ann", "bob", "eve"] * 3)]
    starts = strict(node(cpus=9), *queue, quotas=[Quota(cpus=1), Quota(cpus=2, user="ann")]).starts
    assert list(starts) == [0, 1, 2, 3]


def test_a_job_that_is_larger_than_its_quota_waits_for_nobody():
    nodes = node("a", 4), node("b", 4)
    reason = strict(*nodes, job(1, nodes=2, cpus=3, owner="ann"), quotas=[Quota(cpus=4)]).waits[1]
    assert reason.message == "ann has a quota of 4 CPUs at once, and it alone needs 6"
    assert not reason.blocked_by


@every_policy
def test_an_array_runs_no_more_than_its_cap_and_blocks_nobody(policy):
    tasks = [job(n, 5, array=7) for n in range(2, 6)]
    decisions = cycle(policy, node(cpus=8), running(1, array=7), *tasks, job(9), array_caps={7: 3})
    assert list(decisions.starts) == [2, 3, 9]
    assert decisions.waits[4] is decisions.waits[5]
    assert (decisions.waits[4].code, decisions.waits[4].blocked_by) == ("array", [1, 2, 3])


def test_a_job_does_not_start_before_its_time_and_blocks_nobody():
    decisions = strict(node(), job(1, 9, not_before=NOW + 1), job(2, not_before=NOW))
    assert (list(decisions.starts), decisions.waits[1].code) == ([2], "not_before")


@pytest.mark.parametrize(
    ("outcome", "state", "code"),
    [
        ("success", "succeeded", None),
        ("success", "running", "dependency"),
        ("success", "failed", "dependency_never"),
        ("success", "cancelled", "dependency_never"),
        ("failure", "queued", "dependency"),
        ("failure", "succeeded", "dependency_never"),
        ("failure", "timeout", None),
        ("failure", "lost", None),
        ("any", "running", "dependency"),
        ("any", "succeeded", None),
        ("any", "out_of_memory", None),
        ("any", "deleted", "dependency_never"),
        ("failure", "deleted", "dependency_never"),
    ],
)
def test_a_dependency_is_met_awaited_or_impossible(outcome, state, code):
    waits = strict(node(), job(2, after=After((1,), outcome)), awaited={1: Awaited(state)}).waits
    assert (waits[2].code if waits else None) == code


def test_a_dependency_names_only_the_jobs_that_are_left():
    awaited = {1: Awaited("succeeded"), 2: Awaited("running"), 3: Awaited("queued")}
    reason = strict(node(), job(4, after=After((1, 2, 3))), awaited=awaited).waits[4]
    assert (reason.message, reason.blocked_by) == (
        "it waits for job 2 and job 3 to succeed",
        [2, 3],
    )


def test_a_dependency_on_a_job_that_can_never_start_can_never_be_met():
    queue = job(2, after=After((1,))), job(3, after=After((2,))), job(4, after=After((2,), "any"))
    waits = strict(node(), *queue, awaited={1: Awaited("timeout"), 2: Awaited("queued")}).waits
    assert waits[2].message.endswith("can never be met: job 1 had to succeed, and timed out")
    assert waits[3].message.endswith("job 2 had to succeed, and can never start")
    assert waits[4].code == "dependency"


def test_a_job_goes_only_to_a_node_with_all_its_labels():
    nodes = node("a", labels=frozenset({"a100"})), node("b", 4, labels=frozenset({"a100", "ib"}))
    decisions = strict(*nodes, job(1, labels=("a100", "ib")), job(2, labels=("h100",)))
    assert decisions.starts == {1: [Placement("b")]}
    assert decisions.waits[2].message == "can never fit: no node has the label h100"


def test_only_the_holders_of_nodes_with_its_label_block_a_job():
    nodes = node("a"), node("b", labels=frozenset({"ib"}))
    waits = strict(*nodes, running(1, "a"), running(2, "b"), job(3, labels=("ib",))).waits
    assert waits[3].blocked_by == [2]


@every_policy
def test_within_a_tier_less_use_against_the_share_goes_first(policy):
    shares = {"ann": Share(1, 100), "bob": Share(4, 200), "top": Share(1, 999)}
    queue = [job(n, owner=owner) for n, owner in enumerate(["ann", "bob", "new"])]
    things = node(cpus=4), *queue, job(9, 1, owner="top")
    assert list(cycle(policy, *things, shares=shares, fair_share=True).starts) == [9, 2, 1, 0]
    assert list(cycle(policy, *things, shares=shares).starts) == [9, 0, 1, 2]


def test_running_jobs_count_as_use():
    things = node(cpus=2), running(1, owner="ann", ran=60), job(2, owner="ann"), job(3, owner="bob")
    assert list(strict(*things, fair_share=True, shares={"bob": Share(1, 59)}).starts) == [3]
    assert list(strict(*things, fair_share=True, shares={"bob": Share(1, 61)}).starts) == [2]


def test_a_job_that_still_waits_in_an_outside_system_counts_against_quotas_but_not_as_use():
    waiting = Running(job(1, owner="ann"), [])
    state = snapshot(waiting, job(2, owner="ann"), fair_share=True, quotas=[Quota(jobs=1)])
    chain = HandoverChain("Grid", 5, [1], [])
    assert run_cycle(chain, state).waits[2].code == "quota"
    assert not chain.fair_share.used


def test_use_halves_in_a_half_life_and_adds_up_piece_by_piece():
    assert decayed(8, 2 * DAY, DAY) == 2
    in_two = decayed(accrued(3, DAY, DAY), DAY, DAY) + accrued(3, DAY, DAY)
    assert in_two == pytest.approx(accrued(3, 2 * DAY, DAY))


def test_a_job_counts_by_the_resource_of_which_it_holds_the_largest_part():
    weights = UsageWeights.of([node(cpus=64, memory_mb=1024, gpus=8)])
    requests = job(1, cpus=2), job(2, gpus=1, nodes=2), job(3, memory_mb=512)
    assert [weights.rate(each.request) for each in requests] == [2, 16, 32]
