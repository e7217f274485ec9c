"""What a lease's holder may do to its rigs without being an admin, and their reset afterwards."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils import timezone

from core.access import is_admin
from core.batches import batches
from core.errors import Conflict
from core.words import duration, listed
from scheduler.models import EventKind, Job, Node, Pool
from scheduler.queries.access import require_manager
from scheduler.services import changes, events, nodes

REPORTABLE_FOR_S = 900
"""A holder often learns that a rig is broken only while it cleans up."""


def report_broken(job: Job, *, by: User, reason: str, names: Collection[str] = ()) -> None:
    """Drain rigs that the lease holds, or has just held. One with a single rig need not name it."""
    require_manager(by, job)
    if why_not := why_not_reportable(job):
        raise Conflict(why_not)
    held = {rig.name: rig for rig in Node.objects.filter(attempts__job=job)}
    choice = f"Lease {job.pk} has {listed(list(held), 10) or 'no rig left'}."
    if not names and len(held) != 1:
        raise ValidationError({"nodes": f"Name the broken rig. {choice}"})
    if others := sorted(set(names) - held.keys()):
        raise ValidationError({"nodes": f"It has not held {listed(others)}. {choice}"})
    # Anyone can read a node's reason and events, so in a private pool only the job's name the user.
    author = None if job.pool.private else by
    text = f"Reported as broken by {author or 'its holder'} (job {job.pk}): {reason}"
    with transaction.atomic():
        for name in sorted(set(names) or held):
            with nodes.locked(held[name]) as rig:
                nodes.take_out(rig, text, by=author)
        said = f"Reported {listed(sorted(set(names) or held), 10)} as broken: {reason}"
        events.record([job], EventKind.WARNED, said, by=by)


def why_not_reportable(job: Job) -> str:
    """Return why the job's rigs cannot be reported as broken, or nothing if they can."""
    if not job.pool.kind.is_renewed:
        return f"Job {job.pk} is no lease. Ask an admin to drain its node."
    if not job.started_at:
        return f"Lease {job.pk} has not been granted, so it has held no rig."
    within_s = max(REPORTABLE_FOR_S, job.pool.reset_s or 0)
    if job.finished_at and timezone.now() - job.finished_at > timedelta(seconds=within_s):
        return f"Lease {job.pk} ended over {duration(within_s)} ago. Ask an admin to drain the rig."
    return ""


def begin_reset(pool: Pool, rigs: Mapping[int, str]) -> None:
    """Keep rigs, given as names by id, from their next holders. The caller has the pool's lock."""
    if not (pool.reset_s and rigs):
        return
    until = timezone.now() + timedelta(seconds=pool.reset_s)
    for some in batches(rigs):
        Node.objects.filter(pk__in=some).update(resetting_until=until)
    changes.record_nodes(pool.pk, rigs.values())


def end_reset(node: Node, *, by: User) -> None:
    """Let the rig go to its next holder now. If it is not being reset, nothing changes."""
    with nodes.locked(node) as node:
        if not may_end_reset(by, node):
            raise PermissionDenied(f"Only admins and its last holder may report {node} as ready.")
        if node.is_resetting:
            author = None if node.pool.private else by
            why = "it is ready for its next holder"
            nodes.record(node, EventKind.NODE_CHANGED, why, by=author, resetting_until=None)


def may_end_reset(user: User, node: Node) -> bool:
    latest_first = node.attempts.exclude(ended_at=None).order_by("-ended_at", "-pk")
    return is_admin(user) or latest_first.values_list("job__owner", flat=True).first() == user.pk
