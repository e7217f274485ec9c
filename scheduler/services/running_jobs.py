"""What can be done with a running job short of cancelling it: signal, requeue, and connect."""

from collections.abc import Sequence

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError

from core.errors import Conflict
from core.relay import tickets
from core.words import signal_name
from scheduler.models import Attempt, Cause, EventKind, Job
from scheduler.queries.access import require_changeable
from scheduler.sbatch.request import may_requeue
from scheduler.services import attempts, events
from scheduler.services.locks import locked_job
from shunter.common.node_protocol import Channel, ChannelTarget, SignalTarget

MAX_PENDING = 100
RECIPIENTS = {
    "all": "all of its processes",
    "handlers": "those of its processes that handle it",
    "script": "its script",
    "steps": "its steps' tasks",
}


def signal(job: Job, *, by: User, signal: int, to: SignalTarget = "all") -> None:
    require_changeable(by, job)
    name = signal_name(signal)
    with locked_job(job) as job:
        job.pool.kind.instruct(_reachable(job, _parts(job, "signalled")), {"signal": [signal, to]})
        events.record([job], EventKind.SIGNALLED, f"Sent {name} to {RECIPIENTS[to]}", by=by)


def requeue(job: Job, *, by: User) -> None:
    """Stop the job, and queue it for another try in its old place. That uses up no retry."""
    require_changeable(by, job)
    with locked_job(job) as job:
        parts = _parts(job, "requeued")
        if not may_requeue(job.sbatch or {}):
            raise Conflict(f"Job {job.pk} was submitted with --no-requeue.")
        if any(each.stop_cause == Cause.REQUEUED for each in parts):
            return
        if any(each.stop_cause for each in parts):
            raise Conflict(f"Job {job.pk} is already being stopped.")
        text = "Told to stop, and to be queued again"
        events.record([job], EventKind.STOPPING, text, by=by, cause=Cause.REQUEUED)
        attempts.stop(job.pool, [job.pk], Cause.REQUEUED)


def open_channel(
    job: Job, *, by: User, to: ChannelTarget, port: int | None = None, node: str = ""
) -> str:
    """Have a node of the job call the relay, and return the ticket with which to meet it there."""
    # Not admins either: they would act with the owner's Unix account.
    if job.owner_id != by.pk:
        raise PermissionDenied(f"Only its owner may connect to job {job.pk}.")
    if (to == "port") != (port is not None):
        raise ValidationError({"port": "Give a port for a channel to one, and for no other."})
    with locked_job(job) as job:
        parts = [a for a in _parts(job, "connected to") if node in ("", a.node_name)]
        if not parts:
            raise ValidationError({"node": f"Job {job.pk} does not run on {node}."})
        ours, theirs = tickets.new_pair()
        [part] = _reachable(job, parts[:1])
        job.pool.kind.instruct([part], {"channel": Channel(ticket=theirs, to=to, port=port)})
        what = f"port {port}" if port else f"a {to}"
        events.record([job], EventKind.CONNECTED, f"Connected to {what} on {part.node_name}", by=by)
        return ours


def _parts(job: Job, done: str) -> list[Attempt]:
    if not job.pool.kind.controls_processes:
        raise Conflict(f"A job cannot be {done} in {job.pool}, a {job.pool.executor} pool.")
    if not job.is_running:
        state = job.get_state_display().lower()
        raise Conflict(f"Only a running job can be {done}, and job {job.pk} is {state}.")
    return list(job.attempts.open().current().select_related("node"))


def _reachable(job: Job, parts: Sequence[Attempt]) -> Sequence[Attempt]:
    for part in parts:
        if part.node and part.node.outdated:
            raise Conflict(f"The worker of {part.node_name} is too old for that. Upgrade it.")
        if len(part.instructions or []) >= MAX_PENDING:
            raise Conflict(f"{part.node_name} has yet to take what job {job.pk} was sent before.")
    return parts
