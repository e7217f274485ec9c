"""Each pool's forecast, kept fresh by a worker of its own."""

import logging
import time
from collections.abc import Callable
from typing import Any

from django.db.models import Max
from django.utils import timezone

from scheduler.engine import Snapshot
from scheduler.engine.forecast import forecast
from scheduler.engine.policies import PoolChain
from scheduler.engine.simulation import Simulation
from scheduler.forecasting.queue_front import front
from scheduler.models import Event, Forecast, Pool
from scheduler.models.forecasts import Computed
from scheduler.services.site_plugins import site_plugins

log = logging.getLogger(__name__)

TIMEOUT_S = 10
# Settings, quotas and time itself change without an event.
STALE_S = 10
IDLE_PER_REFRESH = 3


def refresh_due() -> None:
    # An outside system makes its own estimates.
    ours = [pool for pool in Pool.objects.all() if pool.kind.places_jobs]
    waiting = [pool for pool in ours if pool.has_a_queue()]
    Forecast.objects.filter(pool__in=ours).exclude(pool__in=waiting).delete()
    known = {each.pool_id: each for each in Forecast.objects.defer("starts", "notes")}
    for pool in waiting:
        if pool.pk not in known or is_due(known[pool.pk]):
            try:
                refresh(pool)
            except Exception as error:
                # A broken plugin fails the cycle too, which logs it and shows it on the page.
                (log.debug if pool.cycle_error else log.exception)("%s: %s", pool, error)
                Forecast.objects.filter(pool=pool).delete()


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
    """Whether to compute it again. Slow work waits longer, to leave time for other pools."""
    if computed.made_at is None:
        return True
    age_s = (timezone.now() - computed.made_at).total_seconds()
    if age_s < (1 + IDLE_PER_REFRESH) * computed.took_s:
        return False
    return age_s > STALE_S or computed.last_event != _last_event()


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
