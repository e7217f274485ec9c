import pytest

from tests.release.upgrade import upgraded
from tests.support import revisions, servers

RELEASE = "0d470af"
DATABASES = ("sqlite", "postgres")


@pytest.fixture(scope="session")
def release():
    try:
        return revisions.install(RELEASE)
    except revisions.UnknownRevision as error:
        servers.skip_outside_ci(str(error))


def _on(database):
    """Its tests share one upgrade. Whichever comes first builds it, and needs the extra time."""
    marks = [pytest.mark.xdist_group(f"upgrade-{database}"), pytest.mark.timeout(600)]
    return pytest.param(database, marks=marks)


@pytest.fixture(scope="package", params=map(_on, DATABASES))
def upgrade(request, release, tmp_path_factory):
    with upgraded(release, tmp_path_factory.mktemp("upgrade"), request.param) as upgrade:
        yield upgrade
