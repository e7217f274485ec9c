"""Random pools, from one table of choices: as Hypothesis strategies, which shrink, or by seed.

The first choice for each field is the plainest, which is what a failing case shrinks to.
"""

from dataclasses import replace

from hypothesis import strategies as st

from scheduler.engine import After, Awaited, Claim, Quota, Running, Share, run_cycle
from scheduler.engine.node_rules import NodeRules
from scheduler.engine.policies import POLICIES, PoolChain
from scheduler.engine.snapshot import NodeChoice
from tests.scheduler.engine.builders import NOW, job, node, snapshot, switches

STEP = 100
"""Every limit and every time is a multiple of this, so a test can step from event to event."""
NAMES = "abcde"
MAX_RUNNING, MAX_QUEUED = 8, 16

PODS = NodeChoice(rules=NodeRules(packs=True))

NODE = {
    "cpus": [4, 6],
    "gpus": [2, 2, 0],
    "labels": [frozenset(), frozenset({"fast"})],
    "live": [True] * 11 + [False],
    "drained": [False] * 11 + [True],
}
JOB = {
    "priority": [0, 0, 0, 1, 2, -1],
    "limit": [*[STEP * n for n in (1, 2, 3, 4, 6, 9)] * 2, None],
    "nodes": [1, 1, 1, 1, 2, 2, 3],
    "cpus": [1, 2, 3, 4],
    "memory_mb": [0, 64, 128, 256],
    "gpus": [0, 0, 1, 2],
    "labels": [(), (), (), ("fast",)],
    "choice": [None, None, None, PODS],
    "owner": ["ann", "bob", "eve"],
    "name": ["", "", "marked"],
    "array": [None] * 5 + [1, 1],
    "expected_s": [0, 0, 10, 20],
    "held": [False] * 11 + [True],
    "not_before": [None] * 7 + [NOW + 3 * STEP],
    "after": [None] * 10 + [1, 4],  # So many jobs back.
}
LEAVES = {"s1": "a b", "s2": "c d e"}
POOL = {
    "aging_cap": [0, 5],
    "fair_share": [False, True],
    "short_first": [False, False, True],
    "guard_s": [24 * STEP],
    "array_caps": [{}, {1: 2}],
    "quotas": [
        [],
        [Quota(cpus=6)],
        [Quota(jobs=1, user="ann")],
        [Quota(jobs=3), Quota(gpus=3, group="lab", members=frozenset({"ann", "bob"}))],
    ],
    "barred": [{}, {}, {}, {"eve": "its owner has left"}],
    "switches": [None, switches(**LEAVES), switches(**LEAVES, root=["s1", "s2"])],
    "claims": [
        *[[]] * 3,
        [Claim(frozenset("a"), NOW + 4 * STEP, NOW + 8 * STEP)],
        [Claim(frozenset(NAMES), NOW + 7 * STEP, NOW + 9 * STEP)],
        [Claim(frozenset("b"), NOW, NOW + 3 * STEP), Claim(frozenset("ac"), NOW + 6 * STEP)],
        [Claim.for_reset(frozenset("ab"), NOW + 2 * STEP)],
    ],
}
SHARES = {"ann": Share(1, 777), "bob": Share(3, 1234), "eve": Share(2, 55)}

policies = st.sampled_from(list(POLICIES))


def fields(choices, fixed):
    """Draw a value for each field, except those that `fixed` gives one."""
    return st.fixed_dictionaries(
        {n: st.just(fixed[n]) if n in fixed else st.sampled_from(of) for n, of in choices.items()}
    )


def pools(**fixed):
    return st.builds(
        make_pool,
        fields(POOL, fixed),
        st.lists(fields(NODE, fixed), min_size=1, max_size=len(NAMES)),
        st.lists(fields(JOB, fixed), min_size=2, max_size=MAX_RUNNING),
        st.lists(fields(JOB, fixed), min_size=3, max_size=MAX_QUEUED),
    )


def seeded_pool(rng):
    """Return a pool at a fraction of a strategy's cost, for runs of thousands."""

    def some(choices, count):
        return [{name: rng.choice(of) for name, of in choices.items()} for _ in range(count)]

    [settings], nodes = some(POOL, 1), some(NODE, rng.randint(1, len(NAMES)))
    return make_pool(settings, nodes, some(JOB, rng.randint(0, MAX_RUNNING)), some(JOB, MAX_QUEUED))


def make_job(number, fields):
    back = fields["after"]
    after = back and After((max(number - back, 0),))
    return job(number, waited=STEP * (30 - number), **fields | {"after": after})


def make_pool(settings, nodes, earlier, later):
    """The earlier jobs have been through a cycle, so those that fit are running."""
    jobs = [make_job(number, each) for number, each in enumerate([*earlier, *later], start=1)]
    state = snapshot(
        *(node(name, memory_mb=384, **each) for name, each in zip(NAMES, nodes, strict=False)),
        *jobs[: len(earlier)],
        aging_step_s=7 * STEP,
        shares=SHARES,
        awaited={0: Awaited("succeeded")} | {each.id: Awaited("queued") for each in jobs},
        **settings | {"claims": []},
    )
    state = carried_out(state, run_cycle(PoolChain("strict"), state))
    return replace(state, queue=[*state.queue, *jobs[len(earlier) :]], claims=settings["claims"])


def carried_out(state, decisions):
    """Return the pool once the cycle's starts have been made."""
    starts, promises = decisions.starts, decisions.promises
    queue = [each._replace(promise=promises.get(each.id)) for each in state.queue]
    stopped = {"stop_by": state.now + state.pool.preempt_grace_s, "requeues": True}
    running = [r._replace(**stopped) if r.job.id in decisions.victims else r for r in state.running]
    started = [Running(j, starts[j.id], state.now) for j in queue if j.id in starts]
    return replace(
        state, running=running + started, queue=[each for each in queue if each.id not in starts]
    )
