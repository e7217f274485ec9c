"""Changes to the pool that a workload is replayed on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from scheduler.engine.replay import Workload
from scheduler.engine.snapshot import Node, Quota
from scheduler.engine.switches import Switches

_hardware = attrgetter("cpus", "memory_mb", "gpus", "labels")


def alike(nodes: Sequence[Node], model: Node) -> list[Node]:
    return [node for node in nodes if _hardware(node) == _hardware(model)]


def with_more_nodes(workload: Workload, model: Node, count: int) -> Workload:
    """Add copies of the node, under its switch and in its maintenance windows.

    A count below zero takes away the last nodes that are like it.
    """
    machine = workload.machine
    if count < 0:
        gone = {node.name for node in alike(machine.nodes, model)[count:]}
        left = [node for node in machine.nodes if node.name not in gone]
        return workload._replace(machine=replace(machine, nodes=left))
    # No real node's name has a space.
    copies = [model._replace(name=f"{model.name} copy {n}") for n in range(count)]

    def joined(names: frozenset[str]) -> frozenset[str]:
        return names.union(node.name for node in copies) if model.name in names else names

    switches = machine.switches and Switches(
        [each._replace(nodes=joined(each.nodes)) for each in machine.switches.all]
    )
    claims = [claim._replace(nodes=joined(claim.nodes)) for claim in machine.claims]
    machine = replace(machine, nodes=[*machine.nodes, *copies], switches=switches, claims=claims)
    return workload._replace(machine=machine)


def with_quotas_times(workload: Workload, factor: float | None) -> Workload:
    """Multiply each quota, rounding up. Without a factor, there are none."""

    def scaled(factor: float) -> Iterator[Quota]:
        for quota in workload.machine.quotas:
            limits = quota.jobs, quota.cpus, quota.gpus
            jobs, cpus, gpus = (limit and math.ceil(limit * factor) for limit in limits)
            yield quota._replace(jobs=jobs, cpus=cpus, gpus=gpus)

    quotas = list(scaled(factor)) if factor else []
    return workload._replace(machine=replace(workload.machine, quotas=quotas))


def with_preemption(workload: Workload, is_on: bool, of_any_job: bool = False) -> Workload:
    pool = workload.machine.pool
    beyond_quota = is_on and pool.preemptible_beyond_quota
    pool = pool._replace(preemption=is_on, preemptible_beyond_quota=beyond_quota)
    jobs = [job._replace(preemptible=job.preemptible or of_any_job) for job in workload.jobs]
    return workload._replace(machine=replace(workload.machine, pool=pool), jobs=jobs)
