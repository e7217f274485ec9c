"""The server's own heartbeats. A node's silence counts only while the server could hear it."""

import logging
import multiprocessing
import socket
import threading
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db import Error, connection
from django.db.models import Case, F, Value, When
from django.db.models.functions import Greatest
from django.utils import timezone

from core.models import Pulse

log = logging.getLogger(__name__)

WEB = "web"
SCHEDULER = "scheduler"

SEPARATOR = "@"
"""Between the role and the host in the name of a worker's heartbeat."""

MAX_GAP = timedelta(seconds=3)
WORKER_BEAT_S = 5
MIN_WEB_INTERVAL_S = 0.5
RETENTION = timedelta(days=1)

_web_beat_at = multiprocessing.RawValue("d")  # Processes that are forked after this share it.


def beat(name: str, *, reset: bool = False) -> None:
    now = timezone.now()
    since = Case(When(last__lt=now - MAX_GAP, then=Value(now)), default=F("since"))
    # Never backwards, or a host whose clock is behind would make every beat look like a gap.
    last = Greatest(F("last"), Value(now))
    if not Pulse.objects.filter(name=name).update(since=now if reset else since, last=last):
        Pulse.objects.get_or_create(name=name, defaults={"since": now, "last": now})


def beat_for_the_web(*, reset: bool = False) -> None:
    """Beat, unless another process of this web server just has. One write speaks for them all."""
    if reset or time.monotonic() - _web_beat_at.value > MIN_WEB_INTERVAL_S:
        beat(WEB, reset=reset)
        _web_beat_at.value = time.monotonic()


def keep_beating(one_beat: Callable[..., None], every_s: float = 1) -> None:
    """Beat from a thread. The first beat, and the first after a failure, begin a new stretch."""

    def forever() -> None:
        reset = True
        while True:
            try:
                one_beat(reset=reset)
                reset = False
            except Error as error:
                if not reset:
                    log.warning("Cannot reach the database: %s", error)
                reset = True
                connection.close()
            time.sleep(every_s)

    threading.Thread(target=forever, name="pulse", daemon=True).start()


def keep_beating_as(role: str) -> None:
    keep_beating(partial(beat, f"{role}{SEPARATOR}{host()}"), WORKER_BEAT_S)


def host() -> str:
    return socket.gethostname()[:64]


def silence_cutoff(timeout_s: float) -> datetime | None:
    """Return the time before which a node's last heartbeat means that it has timed out.

    Return None if the web server has not been up, without a gap, for the whole timeout.
    """
    pulse = Pulse.objects.filter(name=WEB).first()
    cutoff = pulse and pulse.last - timedelta(seconds=timeout_s)
    return cutoff if pulse and cutoff and cutoff > pulse.since else None


def scheduler_is_running() -> bool:
    recently = timezone.now() - timedelta(seconds=max(30, 5 * settings.SHUNTER_TICK_S))
    return Pulse.objects.filter(name=SCHEDULER, last__gte=recently).exists()


def forget(name: str) -> None:
    Pulse.objects.filter(name=name).delete()


def forget_old() -> None:
    Pulse.objects.filter(last__lt=timezone.now() - RETENTION).delete()
