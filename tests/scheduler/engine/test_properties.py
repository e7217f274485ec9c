"""The strict policy's promises, over random pools that live through several cycles."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from scheduler.engine import Running
from scheduler.engine.aging import effective_priority
from tests.scheduler.engine.builders import DAY, NOW, job, node, snapshot, strict

rarely = st.sampled_from([False] * 5 + [True])
node_fields = st.fixed_dictionaries(
    {
        "cpus": st.integers(1, 8),
        "memory_mb": st.integers(2, 8),
        "gpus": st.integers(0, 4),
        "live": rarely.map(lambda down: not down),
        "drained": rarely,
    }
)
job_fields = st.fixed_dictionaries(
    {
        "priority": st.integers(-1, 3),
        "waited": st.integers(-DAY, 4 * DAY),
        "held": rarely,
        "nodes": st.sampled_from([1, 1, 1, 2]),
        "cpus": st.integers(1, 5),
        "memory_mb": st.integers(0, 4),
        "gpus": st.integers(0, 2),
    }
)


@st.composite
def histories(draw):
    """Cycles as (snapshot, decisions), with jobs arriving and ending between them."""
    specs = draw(st.lists(node_fields, min_size=1, max_size=4))
    nodes = [node(f"n{n}", **fields) for n, fields in enumerate(specs)]
    queue, running, history = [], [], []
    for turn in range(4):
        arrivals = draw(st.lists(job_fields, max_size=8))
        queue += [job(turn * 10 + n, **fields) for n, fields in enumerate(arrivals)]
        decisions = strict(*nodes, *running, *queue)
        history.append((snapshot(*nodes, *running, *queue), decisions))
        running += [Running(j, decisions.starts[j.id]) for j in queue if j.id in decisions.starts]
        running = [each for each in running if not draw(rarely)]
        queue = [j for j in queue if j.id not in decisions.starts]
    return history


def holdings(state, decisions):
    started = [(j, decisions.starts[j.id]) for j in state.queue if j.id in decisions.starts]
    return [(each.job, each.placements) for each in state.running] + started


def used(state, decisions, name):
    """CPUs, memory and GPU numbers in use on a node once the decisions are carried out."""
    here = [(j, p) for j, places in holdings(state, decisions) for p in places if p.node == name]
    cpus, memory = (sum(getattr(j.request, r) for j, _ in here) for r in ("cpus", "memory_mb"))
    return cpus, memory, Counter(gpu for _, place in here for gpu in place.gpus)


def eligible(state):
    def could_take(n, r):
        big = n.cpus >= r.cpus and n.memory_mb >= r.memory_mb and n.gpus >= r.gpus
        return big and n.live and not n.drained

    return [
        j
        for j in state.queue
        if not j.held and sum(could_take(n, j.request) for n in state.nodes) >= j.request.nodes
    ]


@given(histories())
def test_no_node_is_ever_oversubscribed(history):
    for state, decisions in history:
        for n in state.nodes:
            cpus, memory, gpus = used(state, decisions, n.name)
            assert cpus <= (n.cpus if n.live and not n.drained else 0)
            assert memory <= n.memory_mb
            assert gpus <= Counter(range(n.gpus))
        for j, places in holdings(state, decisions):
            assert len({place.node for place in places}) == len(places) == j.request.nodes
            assert {len(place.gpus) for place in places} == {j.request.gpus}


@given(histories())
def test_every_queued_job_starts_or_has_a_reason(history):
    for state, decisions in history:
        assert sorted([*decisions.starts, *decisions.waits]) == [j.id for j in state.queue]
        assert all(r.message and r.code != "error" for r in decisions.waits.values())


@given(histories())
def test_no_job_starts_while_an_eligible_job_of_a_higher_tier_waits(history):
    for state, decisions in history:
        tier = {j.id: effective_priority(j, state.pool, NOW) for j in eligible(state)}
        waiting = [tier[id] for id in decisions.waits if id in tier]
        assert all(tier[id] >= level for id in decisions.starts for level in waiting)


@given(histories())
def test_the_top_waiting_tier_really_has_no_room(history):
    for state, decisions in history:
        waiting = [j for j in eligible(state) if j.id in decisions.waits]
        tier = {j.id: effective_priority(j, state.pool, NOW) for j in waiting}
        for j in (j for j in waiting if tier[j.id] == max(tier.values())):
            rooms = [(n, *used(state, decisions, n.name)) for n in state.nodes if n.available]
            fitting = sum(
                n.cpus - cpus >= j.request.cpus
                and n.memory_mb - memory >= j.request.memory_mb
                and n.gpus - len(gpus) >= j.request.gpus
                for n, cpus, memory, gpus in rooms
            )
            assert fitting < j.request.nodes
            assert decisions.waits[j.id].blocked_by
