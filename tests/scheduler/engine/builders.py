from scheduler.engine import Job, Node, Placement, Pool, Request, Running, Snapshot, run_cycle
from scheduler.engine.policies import chain_for

NOW = 1_800_000_000.0
HOUR = 3600
DAY = 24 * HOUR


def job(id, priority=0, waited=0, held=False, **request):
    submitted_at = None if waited is None else NOW - waited
    return Job(id, Request(**request), priority, submitted_at, held)


def running(id, on="n1", gpus=(), **request):
    return Running(job(id, gpus=len(gpus), **request), [Placement(on, tuple(gpus))])


def node(name="n1", cpus=1, **rest):
    return Node(name, cpus, **rest)


def snapshot(*things, **pool):
    nodes, started, queue = ([t for t in things if type(t) is k] for k in (Node, Running, Job))
    return Snapshot(NOW, Pool("lab", **pool), nodes, started, queue)


def strict(*things, **pool):
    return run_cycle(chain_for("strict"), snapshot(*things, **pool))
