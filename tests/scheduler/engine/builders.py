from scheduler.engine import Job, Node, Placement, Pool, Request, Running, Snapshot, run_cycle
from scheduler.engine.policies import PoolChain
from scheduler.engine.simulation import Simulation
from scheduler.engine.switches import Switch, Switches

NOW = 1_800_000_000.0
HOUR = 3600
DAY = 24 * HOUR


def job(id, priority=0, waited=0, held=False, limit=None, **fields):
    request = Request(**{name: fields.pop(name) for name in Request._fields if name in fields})
    submitted_at = None if waited is None else NOW - waited
    return Job(id, request, priority, submitted_at, held, time_limit_s=limit, **fields)


def running(id, on="n1", gpus=(), ran=0, **fields):
    return Running(job(id, gpus=len(gpus), **fields), [Placement(on, tuple(gpus))], NOW - ran)


def node(name="n1", cpus=1, **rest):
    return Node(name, cpus, **rest)


def snapshot(*things, **rest):
    nodes, started, queue = ([t for t in things if type(t) is k] for k in (Node, Running, Job))
    pool = Pool("lab", **{name: rest.pop(name) for name in Pool._fields if name in rest})
    return Snapshot(NOW, pool, nodes, started, queue, **rest)


def strict(*things, **pool):
    return run_cycle(PoolChain("strict"), snapshot(*things, **pool))


def cycle(policy, *things, **rest):
    return run_cycle(PoolChain(policy), snapshot(*things, **rest))


def simulation(policy, *things, **rest):
    return Simulation(PoolChain(policy), snapshot(*things, **rest))


def switches(**tree):
    """Each switch has its nodes in a string, or its children in a list. Children come first."""
    made = {}
    for name, below in tree.items():
        if isinstance(below, str):
            made[name] = Switch(name, 0, frozenset(below.split()))
        else:
            lower = [made[child] for child in below]
            nodes = frozenset().union(*(each.nodes for each in lower))
            children = tuple(map(list(made).index, below))
            made[name] = Switch(name, max(each.level for each in lower) + 1, nodes, children)
    return Switches(list(made.values()))
