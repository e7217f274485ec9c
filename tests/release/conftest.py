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


@pytest.fixture(
    scope="package",
    params=[pytest.param(n, marks=pytest.mark.xdist_group(f"upgrade-{n}")) for n in DATABASES],
)
def upgrade(request, release, tmp_path_factory):
    with upgraded(release, tmp_path_factory.mktemp("upgrade"), request.param) as upgrade:
        yield upgrade
