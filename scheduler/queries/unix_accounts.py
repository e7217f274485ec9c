"""Which Unix account a job may run as. docs/access.md gives the reasons."""

from collections.abc import Iterable
from typing import NamedTuple

from django.contrib.auth.models import User

from core.batches import batches
from scheduler.engine import Standing
from scheduler.models import Pool


class Submitter(NamedTuple):
    name: str
    standing: Standing
    account: str
    is_active: bool = True


NOBODY = Submitter("", Standing.UNMAPPED, "")


def submitter(user_id: int | None) -> Submitter:
    return submitters([user_id])[user_id] if user_id else NOBODY


def submitters(user_ids: Iterable[int]) -> dict[int, Submitter]:
    columns = ("pk", "username", "is_superuser", "is_active", "unix_account__name")
    users, found = User.objects.values_list(*columns, named=True), {}
    for user in (row for some in batches(user_ids) for row in users.filter(pk__in=some)):
        ordinary = Standing.MAPPED if user.unix_account__name else Standing.UNMAPPED
        standing = Standing.SUPERUSER if user.is_superuser and user.is_active else ordinary
        account = user.unix_account__name or ""
        found[user.pk] = Submitter(user.username, standing, account, user.is_active)
    return found


def may_be_the_worker(pool: Pool, worker_is_root: bool) -> frozenset[Standing]:
    """Return whose jobs may run as the worker's own account, and so read the worker's files."""
    return frozenset(Standing if pool.trusted and not worker_is_root else [Standing.SUPERUSER])
