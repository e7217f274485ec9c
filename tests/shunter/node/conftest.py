import pytest

from scheduler.services import pools
from shunter.node.record import Record
from tests.scheduler.builders import worker_pool
from tests.shunter.node.builders import LocalNode
from tests.shunter.relay import relay_to


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://hush")
    monkeypatch.setenv("PYTHONPATH", "/hush")
    node = LocalNode(tmp_path)
    yield node
    node.launcher.close()
    for record in Record.active(tmp_path):
        record.ask_to_stop()
    assert (tmp_path / "supervisors.log").read_text() == ""


@pytest.fixture
def pool(admin, transactional_db):
    return worker_pool(admin, "farm")


@pytest.fixture
def join_token(pool, admin):
    return pools.issue_join_token(pool, by=admin)[1]


@pytest.fixture
def relay(live_server, home, monkeypatch):
    """A proxy in front of the real views."""
    monkeypatch.setenv("no_proxy", "*")
    with relay_to(live_server.url) as relay:
        yield relay
