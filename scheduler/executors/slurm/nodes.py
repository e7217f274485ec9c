"""A partition's nodes, as its pool's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from scheduler.engine.words import RESOURCES
from scheduler.executors import mirrored_nodes
from scheduler.executors.slurm.formats.hosts import Host
from scheduler.models import NodeState, Pool
from scheduler.services import changes

TAKEN = tuple(f"taken_{name}" for name in RESOURCES)
MIRRORED = (*RESOURCES, *TAKEN, "state", "drained", "reported_labels", "fault")


def mirror(pools: Iterable[Pool], hosts: Sequence[Host]) -> None:
    """Write the nodes that differ from what sinfo lists. The pools are locked."""
    partitions: defaultdict[str, dict[str, Host]] = defaultdict(dict)
    for host in hosts:
        partitions[host.partition][host.name[:128]] = host
    for pool in pools:
        _mirror(pool, {name: _row(host) for name, host in partitions[pool.partition].items()})


def _mirror(pool: Pool, listed: dict[str, dict[str, Any]]) -> None:
    mirrored_nodes.write(pool, stored := mirrored_nodes.read(pool, MIRRORED), listed)
    if listed.keys() != stored.keys():  # Fair share values a job by its part of the pool.
        changes.record_nodes(pool.pk, listed.keys() - stored.keys())


def _row(host: Host) -> dict[str, Any]:
    state = NodeState.DOWN if host.is_down else NodeState.UP
    fault = "" if host.is_available else host.note
    values = (*host.size, *host.taken, state.value, host.is_drained, list(host.features), fault)
    return dict(zip(MIRRORED, values, strict=True))
