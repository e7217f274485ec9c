from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import F, ProtectedError
from django.utils import timezone

from core.access import require_admin
from core.errors import Conflict
from core.secrets import digest, new_secret
from scheduler.models import Executor, JoinToken, Pool
from scheduler.services import clusters, profiles, shares, wakeups
from scheduler.services.locks import lock_pools, outdate_cycles

SETTINGS = (
    *("name", "description", "executor", "policy", "topology"),
    *("aging_step_s", "aging_cap", "max_priority"),
    *("default_memory_mb", "default_time_limit_s", "max_time_limit_s"),
    *("fair_share", "fair_share_half_life_s", "lease_ttl_s", "groups", "trusted", "private"),
    *("cluster", "partition", "read_only", "max_pending"),
)
# Nodes' folders and tokens go by the name, and jobs were checked against the executor.
FIXED = ("name", "executor", "cluster", "partition")


def create(*, by: User, groups: Iterable[Group] = (), **fields: Any) -> Pool:
    require_admin(by, "create a pool")
    pool = Pool(**fields)
    try:
        with transaction.atomic():
            if pool.is_slurm:
                pool.cluster = pool.cluster or clusters.usual()
                pool.partition = pool.partition or pool.name
                pool.private = fields.get("private", pool.cluster.hides_jobs)
            pool.full_clean()
            pool.save()
            pool.groups.set(groups)
            if pool.private:
                profiles.follow_privacy(pool)
    except IntegrityError:
        raise ValidationError({"name": "A pool of this name has just been created."}) from None
    return pool


@transaction.atomic
def change(pool: Pool, *, by: User, groups: Iterable[Group] | None = None, **fields: Any) -> Pool:
    require_admin(by, "change a pool")
    pool = lock_pools(pool.pk)[pool.pk]
    changes = {name: value for name, value in fields.items() if value != getattr(pool, name)}
    if fixed := changes.keys() & set(FIXED):
        raise ValidationError(dict.fromkeys(fixed, "This cannot change. Create another pool."))
    for name, value in changes.items():
        setattr(pool, name, value)
    pool.full_clean()
    pool.save(update_fields=list(changes))
    if groups is not None:
        pool.groups.set(groups)
    if "private" in changes:
        profiles.follow_privacy(pool)
    if "lease_ttl_s" in changes and pool.is_lease:
        # Holders have not heard of the new lifetime, so each gets a whole one.
        pool.jobs.active().update(renewed_at=timezone.now())
    if pool.fair_share and changes.keys() & {"fair_share", "fair_share_half_life_s"}:
        shares.recount(pool)
    outdate_cycles(pool.pk)
    wakeups.wake_pool(pool.pk)
    return pool


def delete(pool: Pool, *, by: User) -> None:
    """Jobs that were only mirrored go with it."""
    require_admin(by, "delete a pool")
    try:
        with transaction.atomic():
            lock_pools(pool.pk)
            pool.jobs.filter(external__mirrored=True).delete()
            Pool.objects.filter(pk=pool.pk).delete()
    except (ProtectedError, IntegrityError):
        raise Conflict(f"{pool.name} has jobs on record. Drain its nodes instead.") from None


def note_cycle(pool_id: int, took_s: float) -> None:
    Pool.objects.filter(pk=pool_id).update(
        cycle_s=took_s, cycle_count=F("cycle_count") + 1, cycle_total_s=F("cycle_total_s") + took_s
    )


def issue_join_token(pool: Pool, *, by: User) -> tuple[JoinToken, str]:
    require_admin(by, "let machines join a pool")
    if pool.executor != Executor.WORKER:
        raise Conflict(f"{pool.name} is a {pool.executor} pool, so no worker joins it.")
    secret = new_secret("join")
    expiry = timezone.now() + timedelta(days=settings.SHUNTER_JOIN_TOKEN_DAYS)
    return pool.join_tokens.create(digest=digest(secret), created_by=by, expires_at=expiry), secret


def revoke_join_token(token: JoinToken, *, by: User) -> None:
    require_admin(by, "revoke a join token")
    token.delete()
