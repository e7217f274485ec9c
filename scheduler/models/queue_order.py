"""A queue's order in SQL, so that pages and the API agree with `engine/order.py`."""

from datetime import timedelta

from django.db.models import Case, Expression, F, OrderBy, OuterRef, Q, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from scheduler.engine.order import GUARDED
from scheduler.engine.run_times import UNKNOWN_S
from scheduler.models.pools import Pool


def share_rank(pool: Pool) -> Coalesce:
    return Coalesce(Subquery(pool.shares.filter(user=OuterRef("owner")).values("rank")), 0)


def queue_order(pool: Pool) -> list[OrderBy]:
    """Return the engine's order key in SQL, as of the pool's last cycle.

    Jobs that an outside system already has go first, in that system's order.
    """
    external = [
        F("external__priority").desc(nulls_last=True),
        F("external__number").asc(nulls_last=True),
    ]
    return [
        *([] if pool.kind.places_jobs else external),
        F("effective_priority").desc(),
        *(term.asc() for term in _within_tier(pool)),
        F("queued_since").asc(),
        F("id").asc(),
    ]


def _within_tier(pool: Pool) -> list[Expression]:
    if not pool.is_short_first:
        return [share_rank(pool)] if pool.fair_share else []
    guarded = Q(
        queued_since__lte=(pool.cycled_at or timezone.now()) - timedelta(seconds=pool.guard_s)
    )
    rank = share_rank(pool) if pool.fair_share else Value(0)
    expected_s = Coalesce("expected_s", "time_limit_s", UNKNOWN_S)
    return [Case(When(guarded, GUARDED), default=rank), Case(When(guarded, 0), default=expected_s)]
