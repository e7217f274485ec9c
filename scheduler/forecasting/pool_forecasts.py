"""Each pool's forecast, kept fresh by a worker of its own."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

from django.db.models import Max
from django.utils import timezone

from scheduler.engine import Snapshot
from scheduler.engine.forecast import forecast
from scheduler.engine.policies import PoolChain
from scheduler.engine.simulation import Simulation
from scheduler.forecasting.queue_front import front
from scheduler.models import Event, Forecast, LikelyForecast, Pool, PoolChange
from scheduler.models.forecasts import Computed
from scheduler.services.site_plugins import site_plugins

log = logging.getLogger(__name__)

TIMEOUT_S = 10
# Settings, quotas and time itself change without an event.
STALE_S = 10
UNCHANGED_FOR_S = 60
IDLE_PER_REFRESH = 3


def refresh_due() -> None:
    # An outside system makes its own estimates.
    keep_fresh([pool for pool in Pool.objects.all() if pool.kind.places_jobs], Forecast, refresh)


def keep_fresh(
    pools: Iterable[Pool], model: type[Forecast | LikelyForecast], compute: Callable[[Pool], None]
) -> None:
    """Compute the row again for each pool that has changed, unless that was done too lately."""
    changed = set(PoolChange.objects.values_list("pool", flat=True).distinct())
    known = {each.pool_id: each for each in model.objects.only("pool", "made_at", "took_s")}
    for pool in pools:
        last = known.get(pool.pk)
        if pool.pk not in changed and _is_current(pool, last):
            continue
        if not pool.jobs.queued().exists():
            model.objects.filter(pool=pool).delete()
        elif last is None or not _is_too_soon(last):
            try:
                compute(pool)
            except Exception as error:
                # A broken plugin fails the cycle too, which logs it and shows it on the page.
                (log.debug if pool.cycle_error else log.exception)("%s: %s", pool, error)
                model.objects.filter(pool=pool).delete()


def _is_current(pool: Pool, last: Computed | None) -> bool:
    """Whether no cycle has run since the forecast. Whatever could outdate it also brings one."""
    if not pool.kind.places_jobs:  # Its jobs start and are reordered without a cycle.
        return last is not None and _age_s(last) < STALE_S
    if last is None or last.made_at is None:
        return pool.due_at is None
    return _age_s(last) < UNCHANGED_FOR_S and (pool.cycled_at or last.made_at) <= last.made_at


def refresh(pool: Pool) -> None:
    stamp = start_stamp()
    snapshot, is_cut = front(pool, timezone.now())
    wanted = [job.id for job in snapshot.queue]
    starts, notes = forecast(simulation(pool, snapshot), wanted, timer(TIMEOUT_S))
    found = {"starts": starts, "notes": notes, "is_cut": is_cut}
    Forecast.objects.update_or_create(pool=pool, defaults=found | stamp())


def simulation(pool: Pool, snapshot: Snapshot) -> Simulation:
    return Simulation(PoolChain(pool.policy, site_plugins()), snapshot)


def is_due(computed: Computed) -> bool:
    """Whether to compute a job's forecast again for someone who is looking at it."""
    if _is_too_soon(computed):
        return False
    return _age_s(computed) > STALE_S or computed.last_event != _last_event()


def _is_too_soon(computed: Computed) -> bool:
    """Slow work waits longer, to leave time for other pools."""
    return _age_s(computed) < (1 + IDLE_PER_REFRESH) * computed.took_s


def _age_s(computed: Computed) -> float:
    return (timezone.now() - computed.made_at).total_seconds() if computed.made_at else math.inf


def start_stamp() -> Callable[[], dict[str, Any]]:
    """Note that work begins. Call the result when it is done, for the fields of a Computed."""
    began = {"made_at": timezone.now(), "last_event": _last_event()}
    clock = time.monotonic()
    return lambda: began | {"took_s": time.monotonic() - clock}


def timer(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def _last_event() -> int:
    return int(Event.objects.aggregate(last=Max("pk", default=0))["last"])
