from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import transaction

from core.access import require_admin
from scheduler.models import Pool, Quota
from scheduler.services import changes
from scheduler.services.locks import lock_pools

LIMITS = ("max_jobs", "max_cpus", "max_gpus")


@transaction.atomic
def put(
    *,
    by: User,
    pool: Pool,
    user: User | None = None,
    group: Group | None = None,
    **limits: int | None,
) -> Quota:
    """Set a quota in place of any that the user or group has. Running jobs go on."""
    require_admin(by, "set a quota")
    if user and group:
        raise ValidationError({"group": "Name a user or a group, not both."})
    changes.record_settings(pool.pk)
    limits = dict.fromkeys(LIMITS) | limits
    return pool.quotas.update_or_create(user=user, group=group, defaults=limits)[0]


@transaction.atomic
def change(
    *, by: User, pool: Pool, user: User | None, group: Group | None, **limits: int | None
) -> Quota:
    """Set some limits, and keep the others as they hold now for that user or group."""
    if not limits:
        raise ValidationError("Give or change at least one limit.")
    lock_pools(pool.pk)
    return put(by=by, pool=pool, user=user, group=group, **limits_of(pool, user, group) | limits)


def limits_of(pool: Pool, user: User | None, group: Group | None) -> dict[str, int | None]:
    """Return the limits that hold now. A user who has no quota has the general one."""
    own = pool.quotas.filter(user=user, group=group).first()
    general = pool.quotas.filter(user=None, group=None).first() if user else None
    return {name: getattr(own or general, name, None) for name in LIMITS}


@transaction.atomic
def remove(quota: Quota, *, by: User) -> None:
    require_admin(by, "remove a quota")
    changes.request_cycle(quota.pool_id)
    quota.delete()
