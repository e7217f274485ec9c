"""A live engine, which keeps its classes and its ledger, decides as a cold one and the oracle."""

import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.engine import Running, classes, run_cycle
from scheduler.engine.classes import ClassedQueue, Front
from scheduler.engine.cycle import run_by_class
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.policies.strict import is_behind_a_tier
from scheduler.engine.snapshot import Placement
from tests.scheduler.engine import oracle
from tests.scheduler.engine.builders import job, node, snapshot
from tests.scheduler.engine.random_pools import JOB, POOL, STEP, carried_out, policies, seeded_pool


class LiveEngine:
    def __init__(self, policy):
        self.chain, self.queue = PoolChain(policy), ClassedQueue()

    def cycle(self, state):
        """Returns the starts, and every waiting job's reason, as if each had been looked at."""
        jobs, known = {each.id: each for each in state.queue}, self.queue.jobs
        self.queue.remove([pk for pk in known if jobs.get(pk) != known[pk]])
        self.queue.add([each for each in state.queue if each.id not in known])
        self.queue.classify(state, self.chain.distinctions(state))
        self.front = front = Front(self.queue)
        decided = run_by_class(self.chain, state, front)
        waits = {
            pk: self._whole(decided.waits[front.representative(pk)])
            for pk in jobs.keys() - decided.starts.keys()
        }
        return replace(decided, waits=waits)

    def _whole(self, reason):
        if not is_behind_a_tier(reason.scheduler, reason.code):
            return reason
        count = self.front.count(reason.blocked_by)
        return replace(reason, blocked_by=self.front.first(reason.blocked_by, count))


def change(state, rng, next_id):
    """Return the pool after something has happened to it."""
    queue, running = list(state.queue), list(state.running)
    match rng.choice(["copies", "copies", "end", "end", "time", "edit", "cancel", "rules", "node"]):
        case "copies" if queue:
            like = rng.choice(queue)
            queue += [
                like._replace(
                    id=next_id + n,
                    submitted_at=state.now - STEP * rng.randrange(30),
                    owner=rng.choice(JOB["owner"]),
                    time_limit_s=rng.choice([like.time_limit_s, STEP]),
                )
                for n in range(rng.randint(1, 8))
            ]
        case "end" if running:
            del running[rng.randrange(len(running))]
        case "time":
            state = replace(state, now=state.now + STEP * rng.choice([1, 4, 9, -3]))
        case "edit" if queue:
            field = rng.choice(["priority", "held"])
            queue.append(queue.pop(0)._replace(**{field: rng.choice(JOB[field])}))
        case "cancel":
            queue = [each for each in queue if rng.random() < 0.8]
        case "rules":
            name = rng.choice(["quotas", "barred", "array_caps", "claims", "switches"])
            state = replace(state, **{name: rng.choice(POOL[name])})
        case "node":
            first, *others = state.nodes
            state = replace(state, nodes=[first._replace(drained=not first.drained), *others])
    return replace(state, queue=sorted(queue, key=classes.AGE), running=running)


def live_through_changes(policy, rng, cycles):
    state, live, seen = seeded_pool(rng), LiveEngine(policy), Counter()
    for number in range(cycles):
        decided = live.cycle(state)
        expected = oracle.pool_cycle(policy, state, [])
        assert list(decided.starts.items()) == list(expected.starts.items())
        assert oracle.as_under_backfill(decided) == expected
        assert decided == run_cycle(PoolChain(policy), state)
        seen["started"] += len(decided.starts)
        seen["not looked at"] += len(state.queue) - len(live.front.jobs)
        state = change(carried_out(state, decided), rng, 100 + 10 * number)
    return seen


@settings(max_examples=25)
@given(policies, st.randoms(use_true_random=False))
def test_a_live_engine_equals_a_cold_one_after_any_changes(policy, rng):
    live_through_changes(policy, rng, cycles=12)


@pytest.mark.full
@pytest.mark.parametrize("policy", POLICIES)
def test_it_does_through_two_thousand_seeded_cycles(policy, monkeypatch):
    monkeypatch.setattr(classes, "FEW", 2)
    rng = random.Random(policy)
    seen = sum((live_through_changes(policy, rng, cycles=25) for _ in range(80)), Counter())
    assert min(seen["started"], seen["not looked at"]) > 300, seen


@pytest.mark.parametrize("policy", POLICIES)
def test_a_cycle_looks_at_a_few_jobs_however_many_alike_wait(policy):
    live = LiveEngine(policy)
    decided = live.cycle(snapshot(node("a", cpus=2), *(job(n) for n in range(1, 1001))))
    assert (list(decided.starts), len(decided.waits)) == ([1, 2], 998)
    assert len(live.front.jobs) == 4


def test_a_gpu_that_two_jobs_share_stays_taken_when_one_of_them_ends():
    """That happens when a lost job turns up after its GPU has been given to another."""
    both = [Running(job(n, gpus=1), [Placement("a", (0,))], 0) for n in (1, 2)]
    state = replace(snapshot(node("a", cpus=4, gpus=1), job(3, gpus=1)), running=both)
    live = LiveEngine("strict")
    assert live.cycle(state).starts == {}
    assert live.cycle(replace(state, running=both[1:])).starts == {}
    assert list(live.cycle(replace(state, running=[])).starts) == [3]
