"""What every cycle promises, checked against counts made here, over random pools."""

from collections import Counter

from hypothesis import given, settings

from scheduler.engine import codes, run_cycle
from scheduler.engine.aging import effective_priority
from scheduler.engine.order import sort, sort_key
from scheduler.engine.policies import PoolChain
from scheduler.engine.sorted_queue import SortedQueue
from tests.scheduler.engine.builders import NOW
from tests.scheduler.engine.random_pools import STEP, carried_out, policies, pools

quick = settings(max_examples=60)


def cycle(policy, state):
    """Return the decisions, the started jobs and those still in line, and the fair-share ranks."""
    decisions = run_cycle(chain := PoolChain(policy), state)
    started = [j for j in state.queue if j.id in decisions.starts]
    in_line = [j for j in state.queue if j.id in decisions.waits and decisions.waits[j.id].in_line]
    return decisions, started, in_line, chain.fair_share.ranks


def used(state, node):
    """Return the CPUs, memory and GPU numbers in use on a node."""
    here = [(r.job, p) for r in state.running for p in r.placements if p.node == node.name]
    cpus, memory = (sum(getattr(j.request, r) for j, _ in here) for r in ("cpus", "memory_mb"))
    return cpus, memory, Counter(gpu for _, place in here for gpu in place.gpus)


def fits(state, job):
    def has_enough(node, parts):
        (cpus, memory, gpus), request = used(state, node), job.request
        return (
            node.available
            and node.labels >= set(request.labels)
            and node.cpus - cpus >= parts * request.cpus
            and node.memory_mb - memory >= parts * request.memory_mb
            and node.gpus - len(gpus) >= parts * request.gpus
        )

    counts = range(1, job.request.nodes + 1) if job.request.packs else [1]
    return sum(has_enough(node, n) for node in state.nodes for n in counts) >= job.request.nodes


@quick
@given(policies, pools())
def test_no_job_gets_what_is_taken_claimed_or_unavailable(policy, state):
    decisions, started, _, _ = cycle(policy, state)
    for node in state.nodes:
        cpus, memory, gpus = used(carried_out(state, decisions), node)
        assert cpus <= (node.cpus if node.live and not node.drained else 0)
        assert memory <= node.memory_mb
        assert gpus <= Counter(range(node.gpus))
    for job in started:
        places = decisions.starts[job.id]
        names = {place.node for place in places}
        assert len(places) == job.request.nodes
        assert len(names) == len(places) or job.request.packs
        assert {len(place.gpus) for place in places} == {job.request.gpus}
        for claim in state.claims:
            assert not names & claim.nodes or job.latest_end(NOW) < claim.start


@quick
@given(policies, pools())
def test_every_queued_job_starts_or_has_a_registered_reason(policy, state):
    decisions, _, _, _ = cycle(policy, state)
    assert sorted([*decisions.starts, *decisions.waits]) == [j.id for j in state.queue]
    for reason in decisions.waits.values():
        assert reason.message
        assert reason.code != "error"
        assert codes.get(reason.code) in codes.all_codes()
        # A job that a window holds up keeps its place if other nodes would do too.
        assert codes.get(reason.code).keeps_place == reason.in_line or reason.code == "maintenance"


@quick
@given(pools(claims=[]))
def test_under_strict_no_job_starts_while_one_of_a_higher_tier_waits_in_line(state):
    _, started, in_line, _ = cycle("strict", state)
    tier = {j.id: effective_priority(j, state.pool, NOW) for j in state.queue}
    assert all(tier[ahead.id] >= tier[behind.id] for ahead in started for behind in in_line)


@quick
@given(pools(claims=[]))
def test_under_fcfs_no_job_starts_while_one_ahead_waits_in_line(state):
    _, started, in_line, ranks = cycle("fcfs", state)
    key = {j.id: sort_key(j, state.pool, NOW, ranks) for j in state.queue}
    assert all(key[ahead.id] < key[behind.id] for ahead in started for behind in in_line)


@quick
@given(policies, pools(switches=None, claims=[]))
def test_a_job_waits_for_resources_only_if_it_does_not_fit(policy, state):
    decisions, _, in_line, ranks = cycle(policy, state)
    codes_in_order = [decisions.waits[j.id].code for j in sort(in_line, state.pool, NOW, ranks)]
    assert codes_in_order[:1] in ([], ["resources"])
    for job in in_line:
        if decisions.waits[job.id].code == "resources":
            assert not fits(carried_out(state, decisions), job)
            assert decisions.waits[job.id].blocked_by


@quick
@given(pools(aging_cap=5))
def test_cycles_and_simulations_order_by_the_same_key_as_jobs_age(state):
    queue = SortedQueue(state.pool, NOW, reversed(state.queue))
    for steps, ranks in [(0, {}), (4, {}), (5, {"ann": 2, "bob": 1}), (12, {"ann": 2, "bob": 1})]:
        queue.advance(now := NOW + steps * STEP, ranks)
        keys = [sort_key(job, state.pool, now, ranks) for job in queue.jobs]
        assert keys == sorted(keys)
        assert queue.jobs == sort(state.queue[::-1], state.pool, now, ranks)
