import pytest

from tests.scheduler.builders import FakeNode, lease_pool, worker_pool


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
