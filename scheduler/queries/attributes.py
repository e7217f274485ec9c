"""Nodes' attributes. They may be addresses, so only admins and current holders see them."""

from django.contrib.auth.models import User

from scheduler import executors
from scheduler.models import Attempt, Job, Node


def ids_of_rigs_held_by(user: User) -> set[int]:
    held = Attempt.objects.open().filter(job__owner=user)
    return {
        node_id
        for node_id, executor in held.values_list("node", "job__pool__executor")
        if executors.get(executor).is_renewed
    }


def of_lease(job: Job) -> dict[str, dict[str, str]] | None:
    """Return the attributes of each rig by its name, for as long as the lease is granted."""
    if not (job.is_running and job.pool.kind.is_renewed):
        return None
    rigs = Node.objects.filter(attempts__job=job, attempts__ended_at=None)
    return dict(rigs.values_list("name", "attributes"))
