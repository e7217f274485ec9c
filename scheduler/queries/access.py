"""Who may do what."""

from collections.abc import Collection, Sequence

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet

from core.access import is_admin, may_manage
from core.batches import batches
from core.errors import Conflict
from scheduler.models import Job, Pool

DEACTIVATED = "its owner's account is deactivated"
OUTSIDER = "its owner is in none of the groups that may use the pool"


def pools_open_to(user: User) -> QuerySet[Pool]:
    if is_admin(user):
        return Pool.objects.all()
    return Pool.objects.filter(Q(groups=None) | Q(groups__user=user)).distinct()


def barred(pool: Pool, usernames: Collection[str]) -> dict[str, str]:
    """Return those of the users whose jobs may not start in the pool, each with the reason.

    Rights are checked at submission, but may be taken away while a job waits.
    """
    if not usernames:
        return {}
    lacks_access = Q(is_active=False)
    if groups := list(
        Pool.groups.through.objects.filter(pool=pool).values_list("group", flat=True)
    ):
        lacks_access |= Q(is_staff=False, is_superuser=False) & ~Q(groups__in=groups)
    users = User.objects.filter(lacks_access)
    return {
        name: OUTSIDER if is_active else DEACTIVATED
        for some in batches(usernames)
        for name, is_active in users.filter(username__in=some).values_list("username", "is_active")
    }


def barred_jobs(jobs: Sequence[Job]) -> dict[int, str]:
    """Return those of the jobs whose owner is barred from their pool, each with the reason."""
    found: dict[int, str] = {}
    for pool in {job.pool for job in jobs}:
        owners = {job.pk: job.owner.username for job in jobs if job.owner and job.pool == pool}
        why = barred(pool, set(owners.values()))
        found |= {job_id: why[name] for job_id, name in owners.items() if name in why}
    return found


def shares_open_to(user: User) -> Q:
    """Return the condition for the shares that the user may see. One tells how much was run."""
    return Q() if is_admin(user) else Q(pool__private=False) | Q(user=user)


def require_manager(user: User, job: Job) -> None:
    if not may_manage(user, job):
        raise PermissionDenied(f"Only its owner and admins may do that with job {job.pk}.")


def require_changeable(user: User, job: Job) -> None:
    require_manager(user, job)
    if job.is_mirrored:
        kind = job.pool.kind
        raise Conflict(
            f"Job {job.pk} was submitted straight to {kind.system}, and is read-only here. "
            f"Use {kind.tools} on {job.external.label}."
        )
