"""A partition's nodes, as its pool's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from core import sql
from core.batches import batches
from scheduler.engine.words import RESOURCES
from scheduler.executors.slurm.formats.hosts import Host
from scheduler.models import Event, EventKind, Node, NodeState, Pool
from scheduler.services import changes

TAKEN = tuple(f"taken_{name}" for name in RESOURCES)
MIRRORED = (*RESOURCES, *TAKEN, "state", "drained", "reported_labels", "fault")
EVENTS = {
    ("state", NodeState.UP): EventKind.NODE_UP,
    ("state", NodeState.DOWN): EventKind.NODE_DOWN,
    ("drained", True): EventKind.NODE_DRAINED,
    ("drained", False): EventKind.NODE_RESUMED,
}


def mirror(pools: Iterable[Pool], hosts: Sequence[Host]) -> None:
    """Write the nodes that differ from what sinfo lists. The pools are locked."""
    partitions: defaultdict[str, dict[str, Host]] = defaultdict(dict)
    for host in hosts:
        partitions[host.partition][host.name[:128]] = host
    for pool in pools:
        _mirror(pool, {name: _row(host) for name, host in partitions[pool.partition].items()})


def _mirror(pool: Pool, listed: dict[str, dict[str, Any]]) -> None:
    changed, gone, events = {}, [], []
    for stored in pool.nodes.values("pk", "name", *MIRRORED):
        pk = stored.pop("pk")
        if (row := listed.pop(stored.pop("name"), None)) is None:
            gone.append(pk)
        elif row != stored:
            changed[pk] = row
            events += [
                Event(node_id=pk, pool=pool, kind=kind, text=kind.sentence(row["fault"]))
                for (name, value), kind in EVENTS.items()
                if row[name] == value != dict(stored)[name]
            ]
    sql.update(Node, changed)
    sql.insert_without_ids(
        Node, [{"pool_id": pool.pk, "name": name, **row} for name, row in listed.items()]
    )
    for some in batches(gone):
        Node.objects.filter(pk__in=some).delete()
    Event.objects.bulk_create(events)
    if listed or gone:  # Fair share values a job by its part of the pool.
        changes.record_nodes(pool.pk, listed)


def _row(host: Host) -> dict[str, Any]:
    state = NodeState.DOWN if host.is_down else NodeState.UP
    fault = "" if host.is_available else host.note
    values = (*host.size, *host.taken, state.value, host.is_drained, list(host.features), fault)
    return dict(zip(MIRRORED, values, strict=True))
