"""The one call that a node makes: it reports its attempts, and gets its orders."""

import base64
import signal
from collections.abc import Mapping, Sequence
from datetime import timedelta

from django.conf import settings
from django.core.cache import cache
from django.db import connection, transaction
from django.db.models import prefetch_related_objects
from django.utils import timezone

from core.errors import Conflict
from core.words import listed
from scheduler.executors.worker import instructions
from scheduler.executors.worker.specs import specs_for
from scheduler.models import Attempt, Cause, DispatchState, EventKind, JobState, Node, NodeState
from scheduler.models.states import REQUEUING
from scheduler.services import attempts, changes, events, nodes, output, quarantine
from scheduler.services.lifecycle import Ending
from scheduler.services.locks import lock_pools, locked_node
from shunter.common import node_protocol
from shunter.common.node_protocol import AttemptReport, Order, Reply, Report, Spec, StopWith

BUSY_INTERVAL_S, IDLE_INTERVAL_S = 5, 15
MAX_POLLS_PER_S = 50

Reports = Mapping[str, AttemptReport]
"""What a node says of each attempt that it has, by the attempt's key."""


def sync(node: Node, report: Report) -> Reply:
    """Take a heartbeat, and answer with launches and cancels. Repeating it changes nothing."""
    reports = {each["id"]: each for each in report["attempts"]}
    with locked_node(node) as node:
        _refuse_if_late(node, report)
        _record_heartbeat(node, report)
        unsettled = _lock_attempts(node, reports)
        prefetch_related_objects(unsettled, "job")  # Only now are they sure to be current.
        changed = [each for each in unsettled if _update(node, each, reports.get(each.key.hex))]
        _store_endings(node, changed, reports, node_now=report["now"])
        if changed:
            quarantine.review_after_commit(node.pool, changed)
        attempts.settle(changed)
        running = [each for each in unsettled if each.is_open]
        _set_delivery([each for each in running if each.key.hex in reports], DispatchState.RECEIVED)
        orders = _orders(node, running)
    wanted_s = BUSY_INTERVAL_S if unsettled else IDLE_INTERVAL_S
    interval_s = min(settings.SHUNTER_HEARTBEAT_TIMEOUT_S / 4, wanted_s)
    poll_s = interval_s if node.listens else _poll_s()
    return Reply(interval_s=interval_s, poll_s=poll_s, queue=node.queue, orders=orders)


def _refuse_if_late(node: Node, report: Report) -> None:
    is_old = report["run"] == node.report_run and report["sequence"] < node.report_sequence
    # A dead worker's first report may come after its successor's, and so seem the newer run.
    if is_old or (report["run"] == node.previous_run and node.is_up):
        raise Conflict("A newer report has already arrived.")


def _record_heartbeat(node: Node, report: Report) -> None:
    node.last_seen_at, node.listens = timezone.now(), report["listens"]
    if report["run"] != node.report_run:
        node.previous_run = node.report_run
    node.report_run, node.report_sequence = report["run"], report["sequence"]
    node.confinement = report.get("confinement", "")
    of_report = ["previous_run", "report_run", "report_sequence"]
    node.save(update_fields=["last_seen_at", "listens", "confinement", *of_report])
    if any(getattr(node, name) != value for name, value in report["hardware"].items()):
        nodes.record(node, EventKind.NODE_CHANGED, **report["hardware"])
    if report["fault"] != node.fault:
        nodes.record(node, EventKind.NODE_CHANGED, fault=report["fault"])
    if (outdated := not report.get("runs_steps")) != node.outdated:
        nodes.record(node, EventKind.NODE_CHANGED, outdated=outdated)
    foreign_gpus = sorted({gpu for gpu in report.get("foreign_gpus", ()) if gpu < node.gpus})
    if foreign_gpus != node.foreign_gpus:
        which = listed([f"GPU {gpu}" for gpu in foreign_gpus], max_items=8) or "no GPU"
        why = f"processes outside a job use {which}"
        nodes.record(node, EventKind.NODE_CHANGED, why, foreign_gpus=foreign_gpus)
    if fault := report.get("health_fault"):
        nodes.take_out(node, fault)
    if not node.is_up:
        nodes.record(node, EventKind.NODE_UP, state=NodeState.UP)


def _lock_attempts(node: Node, reports: Reports) -> list[Attempt]:
    """Return the node's unsettled attempts, under a lock that allows all that the report needs.

    Most reports move no job, and need not queue for the pool's lock. They lock just their own
    attempts, and only if they can have all at once: waiting for one while holding another could
    deadlock with a holder of the pool's lock.
    """
    unsettled = node.attempts.unsettled()
    found = list(unsettled.all())
    if not found or not connection.features.has_select_for_update:
        return found  # SQLite has one writer at a time, and this transaction is it.
    if not any(_needs_pool_lock(each, reports) for each in found):
        with transaction.atomic():
            own = unsettled.filter(pk__in=[each.pk for each in found])
            locked = list(own.select_for_update(no_key=True, skip_locked=True))
            if len(locked) == len(found) and not any(_needs_pool_lock(a, reports) for a in locked):
                return locked
            transaction.set_rollback(True)  # This lets go of those that it got.
    node.pool = lock_pools(node.pool_id)[node.pool_id]
    return list(unsettled.all())


def _needs_pool_lock(attempt: Attempt, reports: Reports) -> bool:
    if attempt.presumed_lost:
        return True
    if report := reports.get(attempt.key.hex):
        return report["ending"] is not None or instructions.has_new_port(attempt, report)
    return bool(attempt.stop_cause) or attempt.delivery == DispatchState.RECEIVED


def _update(node: Node, attempt: Attempt, report: AttemptReport | None) -> bool:
    """Apply what the node says, short of an ending. Return whether the job must be settled."""
    if report is None:
        return _update_absent(attempt)
    output.append(attempt, report["output_offset"], base64.b64decode(report["output"]))
    instructions.acknowledge(attempt, report)
    if instructions.has_new_port(attempt, report):
        instructions.record_port(attempt, report)
    if report["ending"]:
        return True
    if attempt.presumed_lost:
        attempts.reopen(attempt)
        changes.record_nodes(node.pool_id, [node.name])
        return True
    return False


def _update_absent(attempt: Attempt) -> bool:
    """The node has no record of the attempt. That is news unless it has yet to get it."""
    now = timezone.now()
    if attempt.presumed_lost:
        attempts.update(attempt, presumed_lost=False)
    elif attempt.delivery == DispatchState.RECEIVED:
        detail = f"{attempt.node_name} no longer has any record of it"
        attempts.close(attempt, Ending(JobState.LOST, Cause.PROCESS_LOST, now, detail=detail))
    elif attempt.stop_cause:
        attempts.close(attempt, Ending(JobState.CANCELLED, Cause(attempt.stop_cause), now))
    else:
        return False
    return True


def _store_endings(node: Node, some: Sequence[Attempt], reports: Reports, node_now: float) -> None:
    endings = {
        each: _ending(each, reported, seconds_ago=node_now - reported["at"])
        for each in some
        if (report := reports.get(each.key.hex)) and (reported := report["ending"])
    }
    attempts.close_all(endings, delivery=DispatchState.RECEIVED)
    for each, ending in endings.items():
        if (told := reports[each.key.hex]["ending"]) and (fault := told.get("node_fault")):
            nodes.take_out(node, fault)
        if each.job.final and not each.superseded and ending.state != JobState.CANCELLED:
            text = f"{each.node_name} reported too late to change its ending: {str(ending).lower()}"
            events.record([each.job], EventKind.REPORTED_LATE, text)


def _ending(attempt: Attempt, reported: node_protocol.Ending, seconds_ago: float) -> Ending:
    # Only the difference between two readings of a node's clock is trusted.
    now, state, exit_code = timezone.now(), JobState(reported["outcome"]), reported["exit_code"]
    ran_s = (now - attempt.started_at).total_seconds()
    at = now - timedelta(seconds=max(min(seconds_ago, ran_s), 0))
    if state == JobState.LOST and attempt.ended_at:
        at = min(at, attempt.ended_at)  # A node that has restarted knows only when it noticed.
    if reported.get("never_ran"):
        detail = f"{attempt.node_name} failed its health check"
        return Ending(JobState.CANCELLED, Cause.NODE_UNHEALTHY, at, detail=detail)
    cause = attempts.cause_of(state, exit_code, attempt.stop_cause, lost=Cause.PROCESS_LOST)
    return Ending(state, cause, at, exit_code, reported["signal"], reported["detail"])


def _orders(node: Node, running: Sequence[Attempt]) -> list[Order]:
    specs = specs_for([each for each in running if each.delivery != DispatchState.RECEIVED], node)
    if node.outdated:
        _warn_of_outdated_worker(node, [a for a in specs if a.delivery == DispatchState.ASSIGNED])
    _set_delivery(list(specs), DispatchState.SENT, adjustable=bool(node.confinement))
    return [
        _order(node, each, specs.get(each))
        for each in running
        if each in specs or each.delivery == DispatchState.RECEIVED
    ]


def _order(node: Node, attempt: Attempt, spec: Spec | None) -> Order:
    job, cause = attempt.job, attempt.stop_cause
    order = Order(
        id=attempt.key.hex,
        stop=bool(cause),
        output_size=attempt.output_size,
        spec=spec,
        instructions=attempt.instructions or [],
    )
    if cause in REQUEUING and not job.cancel_requested:
        number = job.checkpoint_signal or signal.SIGTERM.value
        grace_s = attempts.grace_s(node.pool, job.grace_s, cause)
        order["stop_with"] = StopWith(signal=number, grace_s=grace_s)
    return order


def _warn_of_outdated_worker(node: Node, starting: Sequence[Attempt]) -> None:
    jobs, too_old = [each.job for each in starting], f"The worker of {node.name} is too old for"
    text = (
        f"{too_old} output files, --signal, Slurm's commands, and the submitter's umask and "
        "limits. The job runs without them"
    )
    as_submitted = [job for job in jobs if job.is_sbatch_job or job.umask is not None]
    events.record(as_submitted, EventKind.WARNED, text)
    signalled = [j for j in jobs if j.warning_signal or j.checkpoint_signal or j.preemptible]
    text = f"{too_old} signals and the pool's time to save. It stops a job as if it were cancelled"
    events.record(signalled, EventKind.WARNED, text)


def _set_delivery(some: Sequence[Attempt], delivery: DispatchState, **more: bool) -> None:
    if behind := [attempt for attempt in some if attempt.delivery != delivery]:
        rows = Attempt.objects.filter(pk__in=[attempt.pk for attempt in behind])
        rows.update(delivery=delivery, **more)
    for attempt in behind:
        attempt.delivery = delivery


def _poll_s() -> float:
    """Return how often a node without wake-ups asks: each second, unless there are many."""
    polling = Node.objects.filter(state=NodeState.UP, listens=False).exclude(token_digest="")
    count = cache.get_or_set("polling-nodes", polling.count, timeout=IDLE_INTERVAL_S) or 0
    return max(count / MAX_POLLS_PER_S, 1)
