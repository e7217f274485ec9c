"""Broker messages that tell a node to report at once, because it has new orders."""

from collections.abc import Iterable
from functools import partial

from django.db import transaction
from django.db.models import Q

from core import broker
from scheduler.models import Attempt, DispatchState, Node
from shunter.common.broker import WAKE_NODE


def wake_nodes(nodes: Iterable[Node]) -> None:
    for queue in {node.queue for node in nodes if node.listens and node.is_up}:
        transaction.on_commit(partial(broker.send, WAKE_NODE, queue=queue))


def wake_nodes_with_undelivered_jobs() -> None:
    """Make up for lost wake-ups. An idle node reports only rarely, and its job would wait."""
    undelivered = Attempt.objects.open().filter(
        Q(delivery=DispatchState.ASSIGNED) | Q(instructions__isnull=False)
    )
    wake_nodes(Node.objects.filter(listens=True, pk__in=undelivered.values("node")))
