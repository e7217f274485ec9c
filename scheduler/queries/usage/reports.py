"""A period's usage as one viewer may see it: named, grouped and in hours."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from django.contrib.auth.models import User
from django.db import models

from core.access import is_admin
from scheduler.models import Pool, UnixAccount
from scheduler.queries.usage.periods import Period
from scheduler.queries.usage.records import Amounts, By, Vector, new_sums
from scheduler.queries.usage.totals import Totals
from scheduler.queries.usage.tries import ACCOUNT, USER

HOUR_S = 3600
MAX_READS = 3
# No user's name can have brackets.
HIDDEN, NO_OWNER, DELETED, NO_GROUP = "(anonymous)", "(no owner)", "(deleted users)", "(no group)"
INCOMPLETE = "Some past jobs have yet to be added up, so these figures are not final."
OVERLAP = "A user counts in each group that they are in today, so rows may exceed the total."


class GroupBy(models.TextChoices):
    USER = "user"
    GROUP = "group"
    POOL = "pool"
    NODE = "node"
    DAY = "day"


class Row(NamedTuple):
    name: str
    cpu_hours: float
    gpu_hours: float
    cpu_hours_measured: float
    gpu_hours_measured: float
    cpu_hours_used: float | None
    """Of those measured. None if nothing was."""
    gpu_hours_used: float | None
    starts: int
    wait_hours: float
    mean_wait_s: float | None

    @classmethod
    def of(cls, name: str, vector: Vector) -> Self:
        hours, starts = Amounts(*(vector / HOUR_S).tolist()), round(Amounts(*vector).starts)
        return cls(
            name,
            *(hours.cpu_s, hours.gpu_s, hours.cpu_measured_s, hours.gpu_measured_s),
            cpu_hours_used=hours.cpu_used_s if hours.cpu_measured_s else None,
            gpu_hours_used=hours.gpu_used_s if hours.gpu_measured_s else None,
            starts=starts,
            wait_hours=hours.wait_s,
            mean_wait_s=hours.wait_s * HOUR_S / starts if starts else None,
        )

    @property
    def cpu_efficiency(self) -> float | None:
        used = self.cpu_hours_used
        return None if used is None else used / self.cpu_hours_measured

    @property
    def gpu_efficiency(self) -> float | None:
        used = self.gpu_hours_used
        return None if used is None else used / self.gpu_hours_measured


@dataclass(frozen=True)
class Report:
    period: Period
    total: Row
    rows: dict[str, list[Row]]
    """For each grouping that was asked for. Days are in order, and others the largest first."""
    complete: bool
    notes: list[str]


def of(viewer: User, period: Period, pool: Pool | None, *groupings: str) -> Report:
    pools = {each.pk: each for each in Pool.objects.select_related("cluster")}
    pools = {pk: each for pk, each in pools.items() if pool in (None, each)}
    for _ in range(MAX_READS):
        totals = Totals(period, list(pools))
        rows = {each: _rows(totals, each, pools, viewer) for each in set(groupings)}
        total = sum(totals.by_name(By.POOL).values(), np.array(Amounts(), float))
        if is_consistent := totals.is_consistent:
            break
    clusters = list(dict.fromkeys(each.cluster for each in pools.values() if each.cluster))
    lacks_history = any(each.lacks_history(period.until) for each in clusters)
    complete = is_consistent and not totals.lacks_jobs and not lacks_history
    notes = [INCOMPLETE] * (not complete) + [OVERLAP] * (GroupBy.GROUP in groupings)
    notes += filter(None, (each.history_note for each in clusters))
    return Report(period, Row.of("total", total), rows, complete, notes)


def _rows(totals: Totals, group_by: str, pools: Mapping[int, Pool], viewer: User) -> list[Row]:
    named: Iterable[tuple[str, Vector]]
    match group_by:
        case GroupBy.DAY:
            days = totals.period.days()
            return list(map(Row.of, map(str, days.values()), totals.by_interval(list(days))))
        case GroupBy.POOL:
            named = ((pools[pk].name, v) for (pk, _), v in totals.by_name(By.POOL).items())
        case GroupBy.NODE:
            named = ((name, v) for (_, name), v in totals.by_name(By.NODE).items())
        case _:
            named = _by_people(totals, group_by, pools, viewer)
    sums = new_sums()
    for name, amounts in named:
        sums[name] += amounts
    rows = (Row.of(name, amounts) for name, amounts in sums.items())
    return sorted(rows, key=lambda row: (-row.gpu_hours, -row.cpu_hours, row.name))


def _by_people(
    totals: Totals, group_by: str, pools: Mapping[int, Pool], viewer: User
) -> Iterator[tuple[str, Vector]]:
    users, groups = _users_by_holder(), _groups_by_user() if group_by == GroupBy.GROUP else None
    for (pool_id, holder), amounts in totals.by_name(By.HOLDER).items():
        user = users.get(holder)
        names: Sequence[str]
        if pools[pool_id].private and user != viewer.username and not is_admin(viewer):
            names = [HIDDEN]
        elif groups is not None:
            names = groups.get(user or "", [NO_GROUP])
        else:
            names = [user or _unknown(holder)]
        yield from ((name, amounts) for name in names)


def _users_by_holder() -> dict[str, str]:
    """Of several users with one account, the first has it, as with mirrored jobs."""
    accounts = UnixAccount.objects.order_by("-user").values_list("name", "user__username")
    users = {f"{USER}{pk}": name for pk, name in User.objects.values_list("pk", "username")}
    return users | {f"{ACCOUNT}{account}": name for account, name in accounts}


def _groups_by_user() -> dict[str, list[str]]:
    found = defaultdict(list)
    for user, group in User.groups.through.objects.values_list("user__username", "group__name"):
        found[user].append(group)
    return found


def _unknown(holder: str) -> str:
    if holder.startswith(USER):
        return DELETED
    return f"{account} (Unix)" if (account := holder.removeprefix(ACCOUNT)) else NO_OWNER
