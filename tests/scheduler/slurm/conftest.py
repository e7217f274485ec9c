import pytest

from scheduler.models import UnixAccount
from tests.scheduler.slurm.recorded import recorded_cluster


@pytest.fixture
def cluster(admin, owner):
    """Pools for the recorded partitions. The account alice is the owner's."""
    UnixAccount.objects.create(user=owner, name="alice")
    return recorded_cluster(admin)
