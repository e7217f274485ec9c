import pytest

from scheduler.services.timer import SiteWatcher
from tests.scheduler.builders import FakeNode, lease_pool, worker_pool


@pytest.fixture(autouse=True)
def new_cycles_worker(monkeypatch):
    """The tasks remember nothing of other tests, and no cycle is put off on a busy machine."""
    monkeypatch.setattr("scheduler.tasks._site", SiteWatcher())
    monkeypatch.setattr("scheduler.tasks._turns.record", lambda *args, **kwargs: None)


@pytest.fixture
def lab(admin):
    """A lease pool with one node: 4 CPUs, 8 GB and 4 GPUs."""
    return lease_pool(admin, "lab", cpus=4, memory_mb=8192, gpus=4)


@pytest.fixture
def farm(admin):
    return worker_pool(admin, "farm")


@pytest.fixture
def node(farm):
    """A node of the farm with 2 CPUs, which has reported once."""
    return FakeNode(farm, "n1")
