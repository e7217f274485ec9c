from contextlib import ExitStack, contextmanager

import pytest

from tests.support import servers
from tests.support.service import Service

HEARTBEAT_TIMEOUT_S = 5
SET_UPS = ("embedded", "cluster")


@contextmanager
def service_on(set_up, folder, **influxdb_settings):
    with ExitStack() as stack:
        variables = {"SHUNTER_HEARTBEAT_TIMEOUT_S": str(HEARTBEAT_TIMEOUT_S)}
        variables |= {"SHUNTER_TICK_S": "1", "SHUNTER_SECRET_KEY": "hush" * 13}
        variables["SHUNTER_DATASET_ROOTS"] = str(folder / "corpora")
        influxdb = None
        if set_up == "cluster":
            variables["DATABASE_URL"] = stack.enter_context(servers.postgres())
            variables["REDIS_URL"] = stack.enter_context(servers.redis()) + "?visibility_timeout=5"
        if set_up in ("cluster", "influxdb"):
            influxdb = stack.enter_context(
                servers.InfluxDB(folder / "influxdb", **influxdb_settings)
            )
            variables["INFLUXDB_URL"] = influxdb.url
        service = Service(folder, "--cpus=2", "--gpus=2", **variables)
        stack.enter_context(service.migrated())
        service.influxdb = influxdb
        yield service
        assert "Traceback" not in service.log, service.log


@pytest.fixture(
    scope="package",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in SET_UPS],
)
def service(request, tmp_path_factory):
    """A running service: embedded, and then on PostgreSQL, Redis and InfluxDB."""
    with service_on(request.param, tmp_path_factory.mktemp(request.param)) as service:
        yield service
