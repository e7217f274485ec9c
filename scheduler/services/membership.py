"""Nodes that join a pool, and nodes that fall silent."""

from contextlib import suppress

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from core.errors import Conflict
from core.secrets import digest, new_secret
from core.services import pulses
from core.words import duration
from scheduler import executors
from scheduler.models import Cause, DispatchState, EventKind, JobState, Node, NodeState, Pool
from scheduler.services import attempts, lifecycle, nodes
from scheduler.services.lifecycle import Change, Ending, Move
from scheduler.services.locks import locked_node
from shunter.common.node_protocol import Hardware


@transaction.atomic
def join(*, pool: Pool, name: str, hardware: Hardware, replace: bool = False) -> str:
    """Register a machine, and return its token. It gets no job until it has reported."""
    if not pool.kind.nodes_join:
        raise ValidationError({"pool": f"{pool} is a {pool.executor} pool, so no worker joins it."})
    with locked_node(Node.objects.get_or_create(pool=pool, name=name)[0]) as node:
        if node.is_up and not replace:
            raise Conflict(
                f"{pool.name} has a node called {name} that is up. Choose another name with "
                "--node, or stop that worker and wait until its node shows as down."
            )
        if node.is_up:
            _mark_down(node, f"another worker took the place of {name}")
        secret = new_secret("node")
        nodes.record(node, EventKind.NODE_JOINED, token_digest=digest(secret), **hardware)
    return secret


def node_with(secret: str) -> Node | None:
    """Return the node that has this token."""
    return Node.objects.filter(token_digest=digest(secret)).first()


def mark_silent_nodes_down() -> None:
    timeout_s = settings.SHUNTER_HEARTBEAT_TIMEOUT_S
    if (cutoff := pulses.silence_cutoff(timeout_s)) is None:
        return
    reporting = [each.name for each in executors.registered() if each.nodes_join]
    up = Node.objects.filter(state=NodeState.UP, pool__executor__in=reporting)
    silent = up.filter(last_seen_at__lt=cutoff)
    for node in silent:
        with suppress(Conflict), locked_node(node) as current:
            if silent.filter(pk=node.pk).exists():
                _mark_down(current, f"its node {node.name} was silent for {duration(timeout_s)}")


def _mark_down(node: Node, why: str) -> None:
    """Presume the node's jobs lost, except those that it was never told of."""
    nodes.record(node, EventKind.NODE_DOWN, state=NodeState.DOWN)
    closed, requeued, now = [], [], timezone.now()
    for attempt in node.attempts.open().select_related("job"):
        if (
            attempt.delivery != DispatchState.ASSIGNED
            or attempt.superseded
            or attempt.job.nodes > 1
        ):
            lost = Ending(JobState.LOST, Cause.NODE_SILENT, now, detail=why)
            attempts.close(attempt, lost, presumed_lost=True)
            closed.append(attempt)
        elif attempt.stop_cause:
            attempts.close(attempt, Ending(JobState.CANCELLED, Cause(attempt.stop_cause), now))
            closed.append(attempt)
        else:  # Running it elsewhere cannot run it twice.
            text = f"Queued again: {node.name} went down before it could start"
            requeued.append(Change(attempt.job_id, text, cause=Cause.NODE_SILENT))
            attempt.delete()
    attempts.settle(closed)
    lifecycle.apply(Move.REQUEUE, requeued)
