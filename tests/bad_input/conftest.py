import pytest

from tests.bad_input.world import World


@pytest.fixture
def world(db, home, settings, tmp_path_factory):
    settings.SHUNTER_DATASET_ROOTS = [str(root := tmp_path_factory.mktemp("corpora"))]
    return World(root)
