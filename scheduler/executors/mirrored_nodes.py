"""Storing the nodes that an outside system lists. A row is written only where it differs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from core import sql
from core.batches import batches
from scheduler.models import Attempt, Event, EventKind, Node, NodeState, Pool

EVENTS = {
    ("state", NodeState.UP): EventKind.NODE_UP,
    ("state", NodeState.DOWN): EventKind.NODE_DOWN,
    ("drained", True): EventKind.NODE_DRAINED,
    ("drained", False): EventKind.NODE_RESUMED,
}


class Stored(NamedTuple):
    pk: int
    columns: dict[str, Any]


def read(pool: Pool, columns: Sequence[str]) -> dict[str, Stored]:
    return {
        row.pop("name"): Stored(row.pop("pk"), row)
        for row in pool.nodes.values("pk", "name", *columns)
    }


def write(pool: Pool, stored: Mapping[str, Stored], listed: Mapping[str, sql.Row]) -> list[str]:
    """Make the locked pool's nodes the listed ones, and return the names of those that changed."""
    changed = {n: row for n, row in listed.items() if n in stored and row != stored[n].columns}
    new = {name: row for name, row in listed.items() if name not in stored}
    gone = [name for name in stored if name not in listed]
    sql.update(Node, {stored[name].pk: row for name, row in changed.items()})
    sql.insert_without_ids(Node, [{"pool_id": pool.pk, "name": n, **row} for n, row in new.items()])
    in_use = Attempt.objects.open().filter(node__pool=pool).values("node")
    for some in batches(gone):
        pool.nodes.filter(name__in=some).exclude(pk__in=in_use).delete()
    Event.objects.bulk_create(
        Event(node_id=stored[name].pk, pool=pool, kind=kind, text=kind.sentence(_why(row)))
        for name, row in changed.items()
        for (column, value), kind in EVENTS.items()
        if row[column] == value != stored[name].columns[column]
    )
    return [*changed, *new, *gone]


def _why(row: sql.Row) -> str:
    return str(row.get("fault") or row.get("drain_reason", ""))
