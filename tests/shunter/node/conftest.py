import pytest

from shunter.node.record import Record
from tests.shunter.node.builders import LocalNode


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
