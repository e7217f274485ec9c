"""Choosing victims in a large pool. docs/performance.md gives the method."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence

from benchmarks.figure import Figure
from scheduler.engine import Job, Node, Placement, Pool, Request, Running, Snapshot, run_cycle
from scheduler.engine.policies import PoolChain
from scheduler.engine.switches import Switch, Switches

NOW, RUNNING, ROUNDS, NODES_PER_LEAF = 1_800_000_000.0, 10_000, 5, 25
CASES = {
    "a whole node": (8, [Request(cpus=64, gpus=8)]),
    "512 connected nodes": (8, [Request(nodes=512, cpus=64, gpus=8)]),
    "100 jobs of one GPU": (8, [Request(cpus=8, gpus=1)] * 100),
    "64 of 10,000 nodes": (1, [Request(nodes=64, cpus=8, gpus=1)]),
}
"""The GPUs of each node, each with a job on it, and what the urgent jobs ask for."""


def measure() -> Iterator[Figure]:
    for name, (gpus, requests) in CASES.items():
        snapshot = _full_pool(gpus, requests)
        took_s = statistics.median(_cycle_s(snapshot) for _ in range(ROUNDS))
        yield Figure(f"Victims among {RUNNING:,} running jobs: {name}", took_s, at_most=0.5)


def _cycle_s(snapshot: Snapshot) -> float:
    began = time.perf_counter()
    decisions = run_cycle(PoolChain("backfill"), snapshot)
    took_s = time.perf_counter() - began
    wanted = sum(job.request.nodes * job.request.gpus for job in snapshot.queue)
    assert (len(decisions.promises), len(decisions.victims)) == (len(snapshot.queue), wanted)
    return took_s


def _full_pool(gpus: int, requests: Sequence[Request]) -> Snapshot:
    rng, request = random.Random(1), Request(cpus=8, gpus=1)
    nodes = [Node(f"n{n}", cpus=8 * gpus, gpus=gpus) for n in range(RUNNING // gpus)]
    running = [
        Running(
            Job(n, request, priority=rng.randrange(-5, 5), preemptible=True),
            [Placement(nodes[n // gpus].name, (n % gpus,))],
            started_at=NOW - rng.uniform(600, 86_400),
        )
        for n in range(RUNNING)
    ]
    queue = [Job(RUNNING + n, each, 10, NOW) for n, each in enumerate(requests)]
    pool = Pool("large", preemption=True)
    return Snapshot(NOW, pool, nodes, running, queue, switches=_tree(nodes))


def _tree(nodes: Sequence[Node]) -> Switches:
    names = [node.name for node in nodes]
    firsts = range(0, len(names), NODES_PER_LEAF)
    leaves = [Switch(f"s{n}", 0, frozenset(names[n : n + NODES_PER_LEAF])) for n in firsts]
    return Switches([*leaves, Switch("root", 1, frozenset(names), tuple(range(len(leaves))))])
