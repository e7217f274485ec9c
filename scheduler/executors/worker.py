"""Worker pools: nodes join, report and get their orders, or fall silent."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.core.cache import cache
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import prefetch_related_objects
from django.utils import timezone

from core.errors import Conflict
from core.secrets import digest, new_secret
from core.services import pulses
from core.words import duration
from scheduler.executors.specs import specs_for
from scheduler.models import Attempt, Delivery, EventKind, Executor, JobState, Node, NodeState, Pool
from scheduler.services import nodes, output, transitions
from scheduler.services.locks import lock_pools, locked_node, outdate_cycles
from shunter.common.node_protocol import AttemptReport, Ending, Hardware, Order, Reply, Report

BUSY_S, IDLE_S = 5, 15
MAX_POLLS_PER_S = 50


@transaction.atomic
def join(*, pool: Pool, name: str, hardware: Hardware, replace: bool = False) -> str:
    """Register a machine, and return its token. It gets no job until it has reported."""
    if pool.executor != Executor.WORKER:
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
    return Node.objects.filter(token_digest=digest(secret)).first()


def sync(node: Node, report: Report) -> Reply:
    """Heartbeat, launch, cancel and recovery in one. Repeating it changes nothing."""
    reports = {each["id"]: each for each in report["attempts"]}
    with locked_node(node) as node:
        is_old = report["run"] == node.report_run and report["sequence"] < node.report_sequence
        # A dead worker's first report may come after its successor's, and so seem the newer run.
        if is_old or (report["run"] == node.previous_run and node.is_up):
            raise Conflict("A newer report has already arrived.")
        _hear_from(node, report)

        attempts = list(node.attempts.unsettled())
        if _shares_a_job(node, attempts):
            lock_pools(node.pool_id)
            attempts = list(node.attempts.unsettled())
        elif any(_changes_state(each, reports) for each in attempts):
            lock_pools(node.pool_id)
        # Read only now, so that they are current if the lock was needed.
        prefetch_related_objects(attempts, "job")
        for attempt in attempts:
            if told := reports.get(attempt.key.hex):
                _take_report(node, attempt, told, node_now=report["now"])
            else:
                _take_absence(attempt)
        _deliver([a for a in attempts if a.is_open and a.key.hex in reports], Delivery.RECEIVED)
        orders = _orders(node, attempts)
    interval_s = min(settings.SHUNTER_HEARTBEAT_TIMEOUT_S / 4, BUSY_S if attempts else IDLE_S)
    poll_s = interval_s if node.listens else _poll_s()
    return Reply(interval_s=interval_s, poll_s=poll_s, queue=node.queue, orders=orders)


def _poll_s() -> float:
    """Every second, unless there are so many that their asking would keep the server busy."""
    polling = Node.objects.filter(state=NodeState.UP, listens=False).exclude(token_digest="")
    count = cache.get_or_set("polling-nodes", polling.count, timeout=IDLE_S) or 0
    return max(count / MAX_POLLS_PER_S, 1)


def mark_silent_nodes_down() -> None:
    timeout_s = settings.SHUNTER_HEARTBEAT_TIMEOUT_S
    if (cutoff := pulses.silence_cutoff(timeout_s)) is None:
        return
    up = Node.objects.filter(state=NodeState.UP, pool__executor=Executor.WORKER)
    silent = up.filter(last_seen_at__lt=cutoff)
    for node in silent:
        with suppress(Conflict), locked_node(node) as current:
            if silent.filter(pk=node.pk).exists():
                _mark_down(current, f"its node {node.name} was silent for {duration(timeout_s)}")


def _hear_from(node: Node, report: Report) -> None:
    node.last_seen_at, node.listens = timezone.now(), report["listens"]
    if report["run"] != node.report_run:
        node.previous_run = node.report_run
    node.report_run, node.report_sequence = report["run"], report["sequence"]
    node.save(
        update_fields=["last_seen_at", "listens", "previous_run", "report_run", "report_sequence"]
    )
    if any(getattr(node, name) != value for name, value in report["hardware"].items()):
        nodes.record(node, EventKind.NODE_CHANGED, **report["hardware"])
    if report["fault"] != node.fault:
        nodes.record(node, EventKind.NODE_CHANGED, fault=report["fault"])
    if not node.is_up:
        nodes.record(node, EventKind.NODE_UP, state=NodeState.UP)


def _changes_state(attempt: Attempt, reports: Mapping[str, AttemptReport]) -> bool:
    """Most reports change no job's state, and those need not queue for the pool's lock."""
    if told := reports.get(attempt.key.hex):
        return attempt.presumed_lost or told["ending"] is not None
    return attempt.presumed_lost or attempt.stop or attempt.delivery == Delivery.RECEIVED


def _shares_a_job(node: Node, attempts: list[Attempt]) -> bool:
    """Other nodes' reports may then change its attempts too, which could deadlock unlocked."""
    return bool(attempts) and node.attempts.unsettled().filter(job__nodes__gt=1).exists()


def _take_report(node: Node, attempt: Attempt, told: AttemptReport, node_now: float) -> None:
    output.append(attempt, told["output_offset"], base64.b64decode(told["output"]))
    if ending := told["ending"]:
        _end(attempt, ending, seconds_ago=node_now - ending["at"])
    elif attempt.presumed_lost:
        outdate_cycles(node.pool_id)
        _update(attempt, ended_at=None, outcome="", presumed_lost=False, detail="")
        transitions.settle(attempt)


def _take_absence(attempt: Attempt) -> None:
    """The node has no record of the attempt."""
    if attempt.presumed_lost:
        _update(attempt, presumed_lost=False)
    elif attempt.delivery == Delivery.RECEIVED:
        _close(attempt, JobState.LOST, f"{attempt.node_name} no longer has any record of it")
    elif attempt.stop:
        _close(attempt, JobState.CANCELLED, "")


def _orders(node: Node, attempts: list[Attempt]) -> list[Order]:
    running = [attempt for attempt in attempts if attempt.is_open]
    specs = specs_for([each for each in running if each.delivery != Delivery.RECEIVED], node)
    _deliver(list(specs), Delivery.SENT)
    return [
        Order(id=each.key.hex, stop=each.stop, output_size=each.output_size, spec=specs.get(each))
        for each in running
        if each in specs or each.delivery == Delivery.RECEIVED
    ]


def _deliver(attempts: list[Attempt], delivery: Delivery) -> None:
    if behind := [attempt for attempt in attempts if attempt.delivery != delivery]:
        Attempt.objects.filter(pk__in=[attempt.pk for attempt in behind]).update(delivery=delivery)
    for attempt in behind:
        attempt.delivery = delivery


def _end(attempt: Attempt, ending: Ending, seconds_ago: float) -> None:
    # Only the difference between two readings of a node's clock is trusted.
    now = timezone.now()
    longest = (now - attempt.started_at).total_seconds()
    _close(
        attempt,
        JobState(ending["outcome"]),
        ending["detail"],
        ended_at=now - timedelta(seconds=max(min(seconds_ago, longest), 0)),
        exit_code=ending["exit_code"],
        signal=ending["signal"],
        delivery=Delivery.RECEIVED,
    )


def _mark_down(node: Node, why: str) -> None:
    nodes.record(node, EventKind.NODE_DOWN, state=NodeState.DOWN)
    for attempt in node.attempts.open().select_related("job"):
        if attempt.superseded or attempt.delivery != Delivery.ASSIGNED or attempt.job.nodes > 1:
            _close(attempt, JobState.LOST, why, presumed_lost=True)
        elif attempt.stop:
            _close(attempt, JobState.CANCELLED, "")
        else:
            # The node was never told of it, so running it elsewhere cannot run it twice.
            attempt.delete()
            text = f"Queued again: {node.name} went down before it could start"
            transitions.move(
                attempt.job, EventKind.REQUEUED, text, state=JobState.QUEUED, started_at=None
            )


def _close(attempt: Attempt, outcome: JobState, detail: str, **fields: object) -> None:
    usual = {"ended_at": timezone.now(), "presumed_lost": False}
    _update(attempt, outcome=outcome, detail=detail, **usual | fields)
    transitions.settle(attempt)


def _update(attempt: Attempt, **fields: object) -> None:
    for name, value in fields.items():
        setattr(attempt, name, value)
    attempt.save(update_fields=list(fields))
