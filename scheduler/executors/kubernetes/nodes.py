"""A cluster's nodes, as the pool's: what is allocatable, less what others' pods hold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count, islice
from typing import Any

from core import sql
from scheduler.engine.words import RESOURCES
from scheduler.executors import mirrored_nodes
from scheduler.executors.kubernetes.formats import objects, sizes
from scheduler.executors.kubernetes.formats.sizes import Size
from scheduler.executors.kubernetes.runs import Context, Run
from scheduler.models import Attempt, NodeState
from scheduler.services import changes

MIRRORED = (*RESOURCES, "lent", "state", "drained", "drain_reason", "reported_labels", "taints")
MAX_NAME_LENGTH = 128


def mirror(context: Context, running: Sequence[Run]) -> None:
    pool, state, allowed = context.pool, context.state, _allowances(running)
    listed = {
        name: _row(node, state.held.get(name, {}), allowed.get(name, {}))
        for name, node in state.nodes.items()
        if len(name) <= MAX_NAME_LENGTH
    }
    stored = mirrored_nodes.read(pool, MIRRORED)
    for name in (allowed.keys() & stored.keys()) - listed.keys():  # It goes once its jobs have.
        listed[name] = stored[name].columns | {"state": NodeState.DOWN.value}
    renumbered = _renumbered_gpus(running, {name: row["gpus"] for name, row in listed.items()})
    if not renumbered and listed == {name: each.columns for name, each in stored.items()}:
        return
    with context.holder.writing():
        changes.record_nodes(pool.pk, mirrored_nodes.write(pool, stored, listed))
        if renumbered:
            sql.update(Attempt, {part.pk: {"gpus": gpus} for part, gpus in renumbered.items()})
            changes.record_jobs(pool.pk, [part.job_id for part in renumbered])


def _allowances(running: Sequence[Run]) -> dict[str, dict[str, Size]]:
    """Return what the engine already counts for each object, by node and then by UID."""
    allowed: defaultdict[str, dict[str, Size]] = defaultdict(dict)
    for run in running:
        size = Size.whole(run.job.cpus, run.job.memory_mb, run.job.gpus)
        for part in run.parts:
            here = allowed[part.node_name]
            here[run.uid] = here.get(run.uid, Size()).plus(size)
    return allowed


def _row(
    node: objects.Node, held: Mapping[str, Size], allowed: Mapping[str, Size]
) -> dict[str, Any]:
    """What a job's pods hold beyond its size counts as others', so no node is oversubscribed."""
    others = sizes.total(size.less(allowed.get(uid, Size())) for uid, size in held.items())
    whole, left = node.allocatable.rounded_down(), node.allocatable.less(others).rounded_down()
    lent = [has - keeps for has, keeps in zip(whole, left, strict=True)]
    return dict(zip(RESOURCES, left, strict=True)) | {
        "lent": lent if any(lent) else [],
        "state": NodeState.UP.value if node.is_ready else NodeState.DOWN.value,
        "drained": node.is_cordoned,
        "drain_reason": "cordoned in Kubernetes" if node.is_cordoned else "",
        "reported_labels": list(node.labels),
        "taints": list(map(list, node.taints)),
    }


def _renumbered_gpus(running: Sequence[Run], gpus: Mapping[str, int]) -> dict[Attempt, list[int]]:
    """Number the held GPUs from 0 on each node where they clash, or that has lost some.

    Kubernetes chooses the devices, so here the numbers only serve to count them.
    """
    holders: defaultdict[str, dict[Attempt, int]] = defaultdict(dict)
    for run in (each for each in running if each.job.gpus):
        for part in run.parts:
            holders[part.node_name][part] = run.job.gpus
    renumbered: dict[Attempt, list[int]] = {}
    for name, parts in holders.items():
        valid = {gpu for part in parts for gpu in part.gpus if gpu < gpus.get(name, 0)}
        if len(valid) < sum(parts.values()):
            numbers = count()
            renumbered |= {part: list(islice(numbers, held)) for part, held in parts.items()}
    return {part: numbers for part, numbers in renumbered.items() if numbers != part.gpus}
