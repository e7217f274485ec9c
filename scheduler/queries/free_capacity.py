"""What is free in each pool now, on the nodes that can take a job."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Count, Q, Sum
from django.utils import timezone

from scheduler.engine.words import RESOURCES
from scheduler.models import Attempt, MaintenanceWindow, Node, NodeState, Pool


class Free(NamedTuple):
    cpus: int = 0
    memory_mb: int = 0
    gpus: int = 0
    gpus_on_one_node: int = 0


def of_pools(pools: Sequence[Pool]) -> dict[int, Free]:
    """Return what is free, by pool id.

    That is less than the gauges leave over, since they count nodes that are drained, in
    maintenance or held whole. A node's GPUs and memory are of no use without a free CPU.
    """
    now = timezone.now()
    windows = list(MaintenanceWindow.objects.not_over(now).filter(starts_at__lte=now))
    usable = Node.objects.filter(pool__in=pools, state=NodeState.UP, drained=False, fault="")
    usable = usable.exclude(resetting_until__gt=now)
    held = _held_by_node([pool for pool in pools if pool.kind.places_jobs])
    columns = (*RESOURCES, *(f"taken_{name}" for name in RESOURCES))
    by_pool = defaultdict(list)
    for pk, pool_id, name, *amounts in usable.values_list("pk", "pool", "name", *columns):
        is_held_whole, *used = held.get(pk) or (False, *amounts[len(RESOURCES) :])
        free = Free(*(max(has - taken, 0) for has, taken in zip(amounts, used, strict=False)))
        is_closed = any(each.pool_id == pool_id and each.covers(name) for each in windows)
        if free.cpus and not (is_held_whole or is_closed):
            by_pool[pool_id].append(free)
    return {pool.pk: _total(by_pool[pool.pk]) for pool in pools}


def _held_by_node(pools: Sequence[Pool]) -> dict[int, list[int]]:
    """Return each busy node's number of exclusive jobs, then the resources that its jobs hold."""
    attempts = Attempt.objects.filter(node__pool__in=pools, ended_at=None).order_by()
    rows = attempts.values_list("node").annotate(
        exclusive_jobs=Count("pk", filter=Q(job__exclusive=True)),
        **{f"held_{name}": Sum(f"job__{name}") for name in RESOURCES},
    )
    return {node_id: [each or 0 for each in sums] for node_id, *sums in rows}


def _total(nodes: Sequence[Free]) -> Free:
    return Free(
        cpus=sum(each.cpus for each in nodes),
        memory_mb=sum(each.memory_mb for each in nodes),
        gpus=sum(each.gpus for each in nodes),
        gpus_on_one_node=max((each.gpus for each in nodes), default=0),
    )
