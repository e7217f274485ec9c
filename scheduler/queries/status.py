"""Whether the database, the broker and the sample store answer. Each is tried on demand."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from celery import current_app
from django.conf import settings
from django.db import connection

from core.models import Pulse
from profiling import stores
from profiling.series.schema import JobKey


class Backend(NamedTuple):
    name: str
    label: str
    kind: str
    loss: str
    """What stops working while it is down."""
    took_s: float
    error: str


def backends() -> list[Backend]:
    broker = "A folder" if isinstance(settings.SHUNTER_BROKER, Path) else "Redis"
    store = "InfluxDB" if settings.INFLUXDB_URL else "SQLite"
    return [
        Backend("database", "Database", connection.display_name, "", *_try(Pulse.objects.exists)),
        Backend("broker", "Broker", broker, "No job starts. Running jobs go on.", *_try(_broker)),
        Backend("samples", "Sample store", store, "Samples wait on the nodes.", *_try(_samples)),
    ]


def _broker() -> None:
    with current_app.connection_for_write() as broker:
        broker.ensure_connection(max_retries=0)
        broker.default_channel.queue_declare(current_app.conf.task_default_queue)  # type: ignore[attr-defined]


def _samples() -> None:
    stores.current().read(JobKey(settings.SHUNTER_CLUSTER, 0), 0, 1)


def _try(ask: Callable[[], object]) -> tuple[float, str]:
    began, error = time.monotonic(), ""
    try:
        ask()
    except Exception as failure:
        error = str(failure) or type(failure).__name__
    return time.monotonic() - began, error
