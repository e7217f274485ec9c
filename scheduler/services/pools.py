"""Creating, changing and deleting pools, and their join tokens."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import ProtectedError
from django.utils import timezone

from core.access import require_admin
from core.batches import batches
from core.errors import Conflict
from core.secrets import digest, new_secret
from scheduler import executors
from scheduler.models import Job, JobArray, JoinToken, Outcome, Pool
from scheduler.models.pools import FIXED, SETTINGS
from scheduler.services import changes, profiles, shares
from scheduler.services.locks import lock_pools


def create(*, by: User, groups: Iterable[Group] = (), **fields: Any) -> Pool:
    require_admin(by, "create a pool")
    pool = Pool(**fields)
    try:
        with transaction.atomic():
            if pool.executor in executors.names():
                pool.kind.prepare_pool(pool, fields.keys())
            pool.full_clean()
            pool.kind.check_pool(pool, {name for name in fields if getattr(pool, name)}, by)
            pool.save()
            pool.groups.set(groups)
            pool.kind.pool_changed(pool, set(SETTINGS))
    except IntegrityError:
        raise ValidationError({"name": "A pool of this name has just been created."}) from None
    return pool


@transaction.atomic
def change(pool: Pool, *, by: User, groups: Iterable[Group] | None = None, **fields: Any) -> Pool:
    require_admin(by, "change a pool")
    pool = lock_pools(pool.pk)[pool.pk]
    edits = {name: value for name, value in fields.items() if value != getattr(pool, name)}
    if fixed := edits.keys() & set(FIXED):
        raise ValidationError(dict.fromkeys(fixed, "This cannot change. Create another pool."))
    for name, value in edits.items():
        setattr(pool, name, value)
    pool.full_clean()
    pool.kind.check_pool(pool, edits.keys(), by)
    pool.save(update_fields=list(edits))
    if groups is not None:
        pool.groups.set(groups)
    if "private" in edits:
        profiles.follow_privacy(pool)
    pool.kind.pool_changed(pool, edits.keys())
    if pool.fair_share and edits.keys() & {"fair_share", "fair_share_half_life_s"}:
        shares.recount(pool)
    changes.record_settings(pool.pk)
    return pool


def delete(pool: Pool, *, by: User) -> None:
    """Delete a pool whose only jobs are mirrored ones, with those jobs and their arrays."""
    require_admin(by, "delete a pool")
    mirrored = pool.jobs.filter(external__mirrored=True)
    try:
        with transaction.atomic():
            if pool.kind.nodes_join:  # A worker's node is locked before any pool.
                list(pool.nodes.select_for_update().order_by("pk").values("pk"))
            lock_pools(*Pool.objects.values_list("pk", flat=True))  # Dependants may be in any.
            _drop_met_dependencies(dict(mirrored.filter(final=True).values_list("pk", "state")))
            array_ids = set(mirrored.exclude(array=None).values_list("array", flat=True))
            mirrored.delete()
            for some in batches(array_ids):
                JobArray.objects.filter(pk__in=some, jobs=None).delete()
            Pool.objects.filter(pk=pool.pk).delete()
    except (ProtectedError, IntegrityError):
        raise Conflict(f"{pool.name} has jobs on record. Drain its nodes instead.") from None


def _drop_met_dependencies(endings: Mapping[int, str]) -> None:
    """Take jobs that are about to be deleted out of `after`, where they ended as was asked.

    A job that waits for any other deleted job is told that its dependency can never be met.
    """
    waiting = Job.objects.filter(final=False, conditions__isnull=True).exclude(after=[])
    for job in waiting.defer("command", "env"):
        outcome = Outcome(job.after_outcome)
        left = [n for n in job.after if not (n in endings and outcome.is_met_by(endings[n]))]
        if left != job.after:
            Job.objects.filter(pk=job.pk).update(after=left)
            changes.record_jobs(job.pool_id, [job.pk])


def issue_join_token(pool: Pool, *, by: User) -> tuple[JoinToken, str]:
    require_admin(by, "let machines join a pool")
    if not pool.kind.nodes_join:
        raise Conflict(f"{pool.name} is a {pool.executor} pool, so no worker joins it.")
    secret = new_secret("join")
    expiry = timezone.now() + timedelta(days=settings.SHUNTER_JOIN_TOKEN_DAYS)
    return pool.join_tokens.create(digest=digest(secret), created_by=by, expires_at=expiry), secret


def revoke_join_token(token: JoinToken, *, by: User) -> None:
    require_admin(by, "revoke a join token")
    token.delete()
