import itertools
import sqlite3
from contextlib import closing

import pytest

from tests.support.kubernetes import Kubernetes
from tests.support.kubernetes_site import Site
from tests.support.service import Service

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), SHUNTER_TICK_S="1").migrated() as service:
        yield service
        assert "Traceback" not in service.log, service.log


@pytest.fixture
def new_site(service, control_plane):
    yield lambda **settings: Site(service, control_plane, f"s{next(_numbers)}", **settings)
    # A pool with jobs cannot be deleted, and following it would slow the later tests.
    with (
        closing(sqlite3.connect(service.home / "shunter.sqlite3", timeout=60)) as database,
        database,
    ):
        database.execute("DELETE FROM scheduler_kuberneteslink")


@pytest.fixture
def site(new_site):
    return new_site(max_priority=10)
