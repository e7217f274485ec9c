"""Who may do what."""

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet

from core.access import is_admin
from core.errors import Conflict
from scheduler.models import Job, Pool


def pools_open_to(user: User) -> QuerySet[Pool]:
    if is_admin(user):
        return Pool.objects.all()
    return Pool.objects.filter(Q(groups=None) | Q(groups__user=user)).distinct()


def shares_open_to(user: User) -> Q:
    """A share tells how much its user has run."""
    return Q() if is_admin(user) else Q(pool__private=False) | Q(user=user)


def audience(user: User) -> tuple[int, ...]:
    """The same for all users from whom the same jobs are redacted."""
    private = (
        [] if is_admin(user) else Pool.objects.filter(private=True).values_list("pk", flat=True)
    )
    return (user.pk, *private) if private else ()


def may_manage(user: User, job: Job) -> bool:
    """Whether they may change the job, and see its command, environment and output."""
    return job.owner_id == user.pk or is_admin(user)


def require_manager(user: User, job: Job) -> None:
    if not may_manage(user, job):
        raise PermissionDenied(f"Only its owner and admins may do that with job {job.pk}.")


def require_changeable(user: User, job: Job) -> None:
    require_manager(user, job)
    if job.is_mirrored:
        raise Conflict(
            f"Job {job.pk} was submitted straight to Slurm, and is read-only here. Use scancel or "
            f"scontrol on {job.external.label}."
        )
