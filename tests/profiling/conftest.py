import uuid

import pytest

from profiling import stores
from tests.support import servers


@pytest.fixture(autouse=True)
def _own_home(home):
    pass


@pytest.fixture(scope="session")
def influxdb(tmp_path_factory):
    with servers.InfluxDB(tmp_path_factory.mktemp("influxdb"), http_max_row_limit=5) as server:
        yield server


@pytest.fixture(params=["sqlite", "influxdb"])
def store(request, settings, home):
    """Make each kind of store in turn the current one, empty."""
    if request.param == "influxdb":
        settings.INFLUXDB_URL = f"{request.getfixturevalue('influxdb').url}/{uuid.uuid4().hex}"
    return stores.current()
