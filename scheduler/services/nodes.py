"""Adding, changing and removing a pool's nodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from core import sql
from core.access import require_admin
from core.errors import Conflict
from core.words import listed
from scheduler.engine.words import RESOURCES, amount
from scheduler.models import Event, EventKind, Node, NodeState, Pool
from scheduler.services import attempts, changes
from scheduler.services.locks import lock_pools, locked_node
from topology.fabric import hostlist

MAX_REASON_LENGTH = 2000


@contextmanager
def locked(node: Node) -> Iterator[Node]:
    """Open a transaction in which nobody else changes the node, and yield it as it now stands.

    A worker's node is locked before its pool. A rig is locked after it, because the end of a
    lease writes to its rigs while it holds the pool's lock.
    """
    with transaction.atomic():
        if not node.pool.kind.nodes_join:
            lock_pools(node.pool_id)
        with locked_node(node) as current:
            yield current


def add(*, by: User, pool: Pool, name: str, **fields: Any) -> list[Node]:
    """Add a node for each name in a hostlist. Where machines join, each is down until one has."""
    _require_control(by, pool, "add nodes")
    names = _names(name)
    state = NodeState.DOWN if pool.kind.nodes_join else NodeState.UP
    with transaction.atomic():
        changes.record_nodes(pool.pk, names)
        if taken := sorted(set(names).intersection(pool.nodes.values_list("name", flat=True))):
            raise ValidationError({"name": f"{pool.name} already has {listed(taken)}."})
        added = [Node(pool=pool, name=each, state=state, **fields) for each in names]
        sql.insert_instances(added)
        return added


@transaction.atomic
def change(
    node: Node,
    *,
    by: User,
    labels: list[str] | None = None,
    attributes: dict[str, str] | None = None,
    **size: int,
) -> None:
    """Make all of the changes that are given, or none."""
    resize(node, by=by, **size)
    if labels is not None:
        label(node, by=by, labels=labels)
    if attributes is not None:
        set_attributes(node, by=by, attributes=attributes)


def resize(node: Node, *, by: User, **size: int) -> None:
    _require_control(by, node.pool, "change a node")
    with locked(node) as node:
        if not (edits := {name: to for name, to in size.items() if to != getattr(node, name)}):
            return
        if node.token_digest:
            raise Conflict(f"{node.name} reports its own size. Restart its worker with another.")
        lock_pools(node.pool_id)
        if node.attempts.open().exists() and any(v < getattr(node, n) for n, v in edits.items()):
            raise Conflict(f"{node.name} cannot shrink under its jobs. Drain it first.")
        record(node, EventKind.NODE_CHANGED, by=by, **edits)


def label(node: Node, *, by: User, labels: list[str]) -> None:
    """Set the labels that admins give it. Those that its worker reports stay."""
    _require_control(by, node.pool, "change a node")
    with locked(node) as node:
        if (labels := sorted(set(labels))) != node.labels:
            record(node, EventKind.NODE_CHANGED, by=by, labels=labels)


def set_attributes(node: Node, *, by: User, attributes: dict[str, str]) -> None:
    """Set what a rig's holder receives. The event leaves the values out, since anyone reads it."""
    _require_control(by, node.pool, "change a node")
    with locked(node) as node:
        if attributes != node.attributes:
            record(node, EventKind.NODE_CHANGED, "its attributes", by=by, attributes=attributes)


def drain(node: Node, *, by: User, reason: str = "") -> None:
    """Give the node no more jobs. Those that it has run on. A new reason replaces the old."""
    _require_control(by, node.pool, "drain or resume a node")
    with locked(node) as node:
        if not node.drained:
            take_out(node, reason, by=by)
        elif reason not in ("", node.drain_reason):
            record(node, EventKind.NODE_CHANGED, by=by, drain_reason=reason)


def resume(node: Node, *, by: User) -> None:
    """Give the node jobs again. Its failures so far no longer count towards quarantine."""
    _require_control(by, node.pool, "drain or resume a node")
    cleared = {"drained": False, "drain_reason": "", "quarantined": False, "suspect": False}
    with locked(node) as node:
        if node.drained or node.suspect:
            record(node, EventKind.NODE_RESUMED, by=by, resumed_at=timezone.now(), **cleared)


def take_out(node: Node, reason: str, *, by: User | None = None, **fields: Any) -> None:
    """Drain a locked node for a fault. One that is already drained keeps its first reason."""
    if not node.drained:
        record(node, EventKind.NODE_DRAINED, by=by, drained=True, drain_reason=reason, **fields)


def remove(node: Node, *, by: User) -> None:
    """Delete the node, which revokes its token. Its past jobs keep their placement."""
    _require_control(by, node.pool, "remove a node")
    with locked(node) as node:
        changes.record_nodes(node.pool_id, [node.name])
        if node.attempts.open().exists():
            raise Conflict(f"{node.name} still has jobs. Drain it, and remove it when they end.")
        # It can no longer come back with its lost jobs.
        presumed_lost = list(node.attempts.unsettled().select_related("job"))
        for attempt in presumed_lost:
            attempts.update(attempt, presumed_lost=False)
        attempts.settle(presumed_lost)
        node.delete()


def record(
    node: Node, kind: EventKind, why: str = "", /, *, by: User | None = None, **fields: Any
) -> None:
    """Store a change of a locked node that the scheduler has to hear of. `why` is for the event."""
    changes.record_nodes(node.pool_id, [node.name])
    for name, value in fields.items():
        setattr(node, name, value)
    node.save(update_fields=list(fields))
    text = ", ".join(amount(name, fields[name]) for name in RESOURCES if name in fields)
    text = kind.sentence(why or text or fields.get("fault") or fields.get("drain_reason", ""))
    Event.objects.create(node=node, pool_id=node.pool_id, kind=kind, by=by, text=text)


def _require_control(by: User, pool: Pool, to: str) -> None:
    require_admin(by, to)
    if system := pool.kind.nodes_from:
        raise Conflict(f"The nodes of {pool} follow {system}. Change them there.")


def _names(text: str) -> list[str]:
    try:
        names = list(dict.fromkeys(hostlist.expand(text, limit=settings.SHUNTER_MAX_HOSTLIST)))
    except hostlist.HostlistError as error:
        raise ValidationError({"name": f"This hostlist cannot be used: {error}."}) from None
    if not names:
        raise ValidationError({"name": "Give at least one name."})
    field = Node._meta.get_field("name")
    for name in names:
        try:
            field.run_validators(name)
        except ValidationError as error:
            raise ValidationError({"name": f"{name[:50]!r}: {error.messages[0]}"}) from None
    return names
