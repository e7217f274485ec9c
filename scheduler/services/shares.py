"""Fair share's accounts. All but `put` need the caller to hold the pool's lock."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from core.access import require_admin
from scheduler import engine
from scheduler.engine.usage import Tariff, accrued, faded
from scheduler.engine.words import RESOURCES
from scheduler.models import Attempt, Job, Pool, Share
from scheduler.services import wakeups
from scheduler.services.locks import lock_pools

HALF_LIVES_RECOUNTED = 10


@transaction.atomic
def put(*, by: User, pool: Pool, user: User, weight: int = 1) -> Share:
    require_admin(by, "set a share")
    lock_pools(pool.pk)
    wakeups.wake_pool(pool.pk)
    return pool.shares.update_or_create(user=user, defaults={"weight": weight})[0]


def charge(job: Job, sign: int = 1) -> None:
    """For the time that it ran, once it has ended. A sign of -1 takes that back."""
    if not (job.started_at and job.finished_at and job.pool.fair_share and job.owner_id):
        return
    pool, now = job.pool, timezone.now()
    rate = _tariff(pool).rate(engine.Request(job.nodes, job.cpus, job.memory_mb or 0, job.gpus))
    share, _ = pool.shares.get_or_create(user_id=job.owner_id)
    before = faded(share.settled, _since(share.settled_at, now), pool.fair_share_half_life_s)
    share.settled = max(before + sign * _worth(pool, rate, job.started_at, job.finished_at, now), 0)
    share.settled_at = now
    share.save(update_fields=["settled", "settled_at"])


def recount(pool: Pool) -> None:
    """From the pool's history, when fair share is switched on or its half-life changes."""
    now, tariff, totals = timezone.now(), _tariff(pool), defaultdict[int, float](float)
    horizon = min(HALF_LIVES_RECOUNTED * pool.fair_share_half_life_s, now.timestamp())
    recent = Attempt.objects.filter(job__pool=pool, ended_at__gt=now - timedelta(seconds=horizon))
    # The cycle counts a running job whole, also where some of its parts have ended.
    over = recent.exclude(job__finished_at=None, superseded=False)
    columns = ("job__owner", "started_at", "ended_at", *(f"job__{name}" for name in RESOURCES))
    for owner, start, end, cpus, memory_mb, gpus in over.values_list(*columns).iterator():
        rate = tariff.rate(engine.Request(1, cpus, memory_mb or 0, gpus))
        totals[owner] += _worth(pool, rate, start, end, now)
    pool.shares.update(settled=0, used=0)
    _upsert(
        [Share(pool=pool, user_id=u, settled=n, settled_at=now) for u, n in totals.items()],
        ["settled", "settled_at"],
    )


def record(pool: Pool, used: Mapping[str, float], ranks: Mapping[str, int]) -> None:
    """What a cycle went by, so that pages and positions agree with it."""
    users = User.objects.filter(username__in=used).values_list("pk", "username")
    rows = [Share(pool=pool, user_id=pk, used=used[n], rank=ranks.get(n, 0)) for pk, n in users]
    _upsert(rows, ["used", "rank"])


def _upsert(rows: list[Share], fields: list[str]) -> None:
    Share.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["pool", "user"], update_fields=fields
    )


def _tariff(pool: Pool) -> Tariff:
    totals = pool.nodes.aggregate(*map(Sum, RESOURCES))
    cpus, memory_mb, gpus = (totals[f"{name}__sum"] or 0 for name in RESOURCES)
    return Tariff.of([engine.Node("all", cpus, memory_mb, gpus)])


def _worth(pool: Pool, rate: float, start: datetime, end: datetime, now: datetime) -> float:
    half_life_s = pool.fair_share_half_life_s
    return faded(accrued(rate, _since(start, end), half_life_s), _since(end, now), half_life_s)


def _since(then: datetime, now: datetime) -> float:
    return (now - then).total_seconds()
