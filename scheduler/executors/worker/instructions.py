"""Instructions to running attempts. Each stays on its attempt's row until the node has it."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

from scheduler.executors.worker import wakeups
from scheduler.models import Attempt, Node
from scheduler.services import attempts
from shunter.common.node_protocol import AttemptReport


def send(recipients: Sequence[Attempt], instruction: Mapping[str, Any]) -> None:
    """Add an instruction to the attempts. The caller holds their pool's lock."""
    # A node's report may be taking the earlier ones off, without that lock.
    rows = Attempt.objects.select_for_update(no_key=True).filter(pk__in=[a.pk for a in recipients])
    pending = dict(rows.values_list("pk", "instructions"))
    for attempt in recipients:
        attempt.instructions = [*(pending[attempt.pk] or []), {"id": uuid4().hex, **instruction}]
        attempt.save(update_fields=["instructions"])
    wakeups.wake_nodes(Node.objects.filter(pk__in=[each.node_id for each in recipients]))


def acknowledge(attempt: Attempt, report: AttemptReport) -> None:
    if attempt.instructions and (stored := report.get("instructions")):
        left = [each for each in attempt.instructions if each["id"] not in stored]
        attempts.update(attempt, instructions=left or None)


def has_new_port(attempt: Attempt, report: AttemptReport) -> bool:
    return report.get("step_port", attempt.step_port) != attempt.step_port


def record_port(attempt: Attempt, report: AttemptReport) -> None:
    """Store where an attempt takes steps. With the last of a try, all learn of one another."""
    attempts.update(attempt, step_port=report["step_port"])
    parts = Attempt.objects.filter(job=attempt.job_id, try_number=attempt.try_number)
    if parts.filter(step_port=None).exists():
        return
    ranked = [attempt if each == attempt else each for each in parts.select_related("node")]
    peers = [((a.node and a.node.address) or a.node_name, a.step_port) for a in ranked]
    send([each for each in ranked if each.is_open], {"peers": peers})
