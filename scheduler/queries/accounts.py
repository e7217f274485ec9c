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


NOBODY = Submitter("", Standing.UNMAPPED, "")


def submitter(user_id: int | None) -> Submitter:
    return submitters([user_id])[user_id] if user_id else NOBODY


def submitters(user_ids: Iterable[int]) -> dict[int, Submitter]:
    users = User.objects.values_list("pk", "username", "is_superuser", "unix_account__name")
    rows = (row for some in batches(user_ids) for row in users.filter(pk__in=some))
    return {row[0]: _submitter(*row[1:]) for row in rows}


def _submitter(name: str, is_superuser: bool, account: str | None) -> Submitter:
    ordinary = Standing.MAPPED if account else Standing.UNMAPPED
    return Submitter(name, Standing.SUPERUSER if is_superuser else ordinary, account or "")


def may_be_the_worker(pool: Pool, worker_is_root: bool) -> frozenset[Standing]:
    """Whose jobs may run as the worker's own account, and so read the worker's files."""
    return frozenset(Standing if pool.trusted and not worker_is_root else [Standing.SUPERUSER])


def admitted(pool: Pool, worker_is_root: bool) -> frozenset[Standing]:
    """Whose jobs a node of this pool may take."""
    if pool.is_lease or pool.is_slurm:
        return frozenset(Standing)
    switched_to = {Standing.MAPPED} if worker_is_root else set()
    return may_be_the_worker(pool, worker_is_root) | switched_to
