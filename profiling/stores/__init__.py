"""The sample store that the settings name."""

from functools import cache

from django.conf import settings

from profiling.stores.base import Store, Unavailable
from profiling.stores.sqlite import SqliteStore

__all__ = ["Store", "Unavailable", "current"]


@cache
def current() -> Store:
    if not settings.INFLUXDB_URL:
        return SqliteStore(settings.SHUNTER_HOME / "samples.sqlite3", settings.SHUNTER_SAMPLE_DAYS)
    from profiling.stores.influx import InfluxStore  # Its client takes 0.6 s to import.
    from profiling.stores.influx_server import InfluxServer

    tags_own_cluster = "cluster" in settings.SHUNTER_PROFILE_TAGS
    return InfluxStore(
        InfluxServer(settings.INFLUXDB_URL, settings.INFLUXDB_TOKEN, settings.INFLUXDB_ORG),
        keep_days=settings.SHUNTER_SAMPLE_DAYS,
        untagged_cluster=None if tags_own_cluster else settings.SHUNTER_CLUSTER,
    )
