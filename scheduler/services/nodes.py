from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from core.access import require_admin
from core.errors import Conflict
from core.words import listed
from scheduler.models import Event, EventKind, Node, NodeState, Pool
from scheduler.services import wakeups
from scheduler.services.locks import locked_node, outdate_cycles
from topology.fabric import hostlist

SIZE = ("cpus", "memory_mb", "gpus")


def add(*, by: User, pool: Pool, name: str, **size: Any) -> list[Node]:
    """A node for each name in a hostlist. In a worker pool, each is down until its worker joins."""
    _require_control(by, pool, "add nodes")
    names = _names(name)
    state = NodeState.UP if pool.is_lease else NodeState.DOWN
    with transaction.atomic():
        outdate_cycles(pool.pk)
        if taken := sorted(set(names).intersection(pool.nodes.values_list("name", flat=True))):
            raise ValidationError({"name": f"{pool.name} already has {listed(taken)}."})
        wakeups.wake_pool(pool.pk)
        return Node.objects.bulk_create(Node(pool=pool, name=n, state=state, **size) for n in names)


def resize(node: Node, *, by: User, **size: int) -> None:
    _require_control(by, node.pool, "change a node")
    with locked_node(node) as node:
        if not (changes := {name: to for name, to in size.items() if to != getattr(node, name)}):
            return
        if node.token_digest:
            raise Conflict(f"{node.name} reports its own size. Restart its worker with another.")
        outdate_cycles(node.pool_id)
        if node.attempts.open().exists() and any(v < getattr(node, n) for n, v in changes.items()):
            raise Conflict(f"{node.name} cannot shrink under its jobs. Drain it first.")
        record(node, EventKind.NODE_CHANGED, by=by, **changes)


def label(node: Node, *, by: User, labels: list[str]) -> None:
    """Those that its worker reports stay."""
    _require_control(by, node.pool, "change a node")
    with locked_node(node) as node:
        if (labels := sorted(set(labels))) != node.labels:
            record(node, EventKind.NODE_CHANGED, by=by, labels=labels)


def drain(node: Node, *, by: User) -> None:
    """Its jobs run on, and it gets no more."""
    _set_drained(node, True, EventKind.NODE_DRAINED, by)


def resume(node: Node, *, by: User) -> None:
    _set_drained(node, False, EventKind.NODE_RESUMED, by)


def remove(node: Node, *, by: User) -> None:
    """Its token stops working. Its past jobs keep their placement."""
    _require_control(by, node.pool, "remove a node")
    with locked_node(node) as node:
        outdate_cycles(node.pool_id)
        if node.attempts.open().exists():
            raise Conflict(f"{node.name} still has jobs. Drain it, and remove it when they end.")
        node.attempts.filter(presumed_lost=True).update(presumed_lost=False)
        wakeups.wake_pool(node.pool_id)
        node.delete()


def record(node: Node, kind: EventKind, *, by: User | None = None, **fields: Any) -> None:
    """Store a change of a locked node that the scheduler has to hear of."""
    outdate_cycles(node.pool_id)
    for name, value in fields.items():
        setattr(node, name, value)
    node.save(update_fields=list(fields))
    text = ", ".join(f"{name} is {fields[name]}" for name in SIZE if name in fields)
    text = text or fields.get("fault", "")
    Event.objects.create(node=node, kind=kind, by=by, text=text)
    wakeups.wake_pool(node.pool_id)


def _require_control(by: User, pool: Pool, to: str) -> None:
    require_admin(by, to)
    if pool.is_slurm:
        raise Conflict(f"The nodes of {pool} are Slurm's. Change them there, and this will follow.")


def _set_drained(node: Node, drained: bool, kind: EventKind, by: User) -> None:
    _require_control(by, node.pool, "drain or resume a node")
    with locked_node(node) as node:
        if node.drained != drained:
            record(node, kind, by=by, drained=drained)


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
