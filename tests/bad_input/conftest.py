import pytest

from tests.bad_input.world import World


@pytest.fixture
def world(db, home, settings, tmp_path_factory, monkeypatch):
    # The test's transaction would count as an old connection.
    monkeypatch.setattr("core.services.runs.close_old_connections", lambda: None)
    settings.SHUNTER_DATASET_ROOTS = [str(root := tmp_path_factory.mktemp("corpora"))]
    return World(root)
