"""Fair share's accounts. All but `put` need the caller to hold the pool's lock."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from core.access import require_admin
from core.batches import batches
from scheduler import engine
from scheduler.engine.usage import UsageWeights, accrued, decayed
from scheduler.engine.words import RESOURCES
from scheduler.models import Attempt, Pool, Share
from scheduler.services import changes
from scheduler.services.locks import lock_pools

HALF_LIVES_RECOUNTED = 10


class Use(NamedTuple):
    """The columns of an ended attempt that its cost depends on."""

    job__pool: int
    job__owner: int
    job__nodes: int
    job__cpus: int
    job__memory_mb: int | None
    job__gpus: int
    job__finished_at: datetime | None
    external: bool
    started_at: datetime
    ended_at: datetime


@transaction.atomic
def put(*, by: User, pool: Pool, user: User, weight: int = 1) -> Share:
    require_admin(by, "set a share")
    lock_pools(pool.pk)
    changes.request_cycle(pool.pk)
    return pool.shares.update_or_create(user=user, defaults={"weight": weight})[0]


def charge(job_ids: Collection[int]) -> None:
    """Add the current try of each job to its owner's use, once that try is over for good."""
    totals: defaultdict[int, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    now, pool_of = timezone.now(), cache(lambda pk: Pool.objects.get(pk=pk))
    weights_of = cache(_weights)
    for some in batches(job_ids):
        for use in _uses(Attempt.objects.current().filter(job__in=some)):
            pool = pool_of(use.job__pool)
            totals[pool.pk][use.job__owner] += _worth(use, pool, weights_of(pool), now)
    for pool_id, by_user in totals.items():
        pool = pool_of(pool_id)
        for user_id, used in by_user.items():
            share, _ = pool.shares.get_or_create(user_id=user_id)
            age_s = _since(share.settled_at, now)
            share.settled = decayed(share.settled, age_s, pool.fair_share_half_life_s) + used
            share.settled_at = now
            share.save(update_fields=["settled", "settled_at"])


def recount(pool: Pool) -> None:
    """Work out use afresh from the pool's history, as when fair share is switched on."""
    now, weights, totals = timezone.now(), _weights(pool), defaultdict[int, float](float)
    horizon = min(HALF_LIVES_RECOUNTED * pool.fair_share_half_life_s, now.timestamp())
    recent = Attempt.objects.filter(job__pool=pool, ended_at__gt=now - timedelta(seconds=horizon))
    for use in _uses(recent.filter(Q(job__final=True) | Q(superseded=True))):
        totals[use.job__owner] += _worth(use, pool, weights, now)
    pool.shares.update(settled=0, used=0)
    _upsert(
        [Share(pool=pool, user_id=u, settled=n, settled_at=now) for u, n in totals.items()],
        ["settled", "settled_at"],
    )


def record(pool: Pool, used: Mapping[str, float], ranks: Mapping[str, int]) -> None:
    """Store the use and ranks that a cycle went by, so that pages agree with it."""
    users = User.objects.filter(username__in=used).values_list("pk", "username")
    rows = [Share(pool=pool, user_id=pk, used=used[n], rank=ranks.get(n, 0)) for pk, n in users]
    _upsert(rows, ["used", "rank"])


def _upsert(rows: list[Share], fields: list[str]) -> None:
    Share.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["pool", "user"], update_fields=fields
    )


def _weights(pool: Pool) -> UsageWeights:
    totals = pool.nodes.aggregate(*map(Sum, RESOURCES))
    cpus, memory_mb, gpus = (totals[f"{name}__sum"] or 0 for name in RESOURCES)
    return UsageWeights.of([engine.Node("all", cpus, memory_mb, gpus)])


def _uses(attempts: QuerySet[Attempt]) -> Iterator[Use]:
    ended = attempts.filter(ended_at__isnull=False, job__owner__isnull=False)
    return map(Use._make, ended.values_list(*Use._fields).iterator())


def _worth(use: Use, pool: Pool, weights: UsageWeights, now: datetime) -> float:
    """Return what an attempt counts as today, in decayed CPU-seconds."""
    nodes = use.job__nodes if use.external else 1
    rate = weights.rate(
        engine.Request(nodes, use.job__cpus, use.job__memory_mb or 0, use.job__gpus)
    )
    half_life_s = pool.fair_share_half_life_s
    # One that turned up after its job's final ending does not change what the job was charged.
    end = min(use.ended_at, use.job__finished_at or now)
    return decayed(
        accrued(rate, _since(use.started_at, end), half_life_s), _since(end, now), half_life_s
    )


def _since(then: datetime, now: datetime) -> float:
    return (now - then).total_seconds()
