"""`shunter setup` and `shunter serve`, when something is wrong."""

import socket

import pytest

from tests.deploy.commands import change, refusal
from tests.support.service import free_port

pytestmark = pytest.mark.xdist_group("deploy")


def test_a_database_that_does_not_answer_is_named_without_its_password(tmp_path):
    url = f"postgresql://me:hush@127.0.0.1:{free_port()}/x"
    line = refusal(tmp_path, "serve", "cycles", "beat", DATABASE_URL=url)
    assert ("Cannot use the database" in line, "hush" in line) == (True, False)


def test_a_database_that_lacks_a_migration_is_not_served(set_up):
    change(set_up / "shunter.sqlite3", "DELETE FROM django_migrations WHERE app = 'notifications'")
    assert "Run `shunter setup`" in refusal(set_up, "serve", "web", "--port=0")


def test_a_later_releases_database_is_left_alone(set_up):
    change(
        set_up / "shunter.sqlite3",
        "INSERT INTO django_migrations VALUES (NULL, 'core', '9999_later', '')",
    )
    assert "later release of Shunter: it has core.9999_later" in refusal(set_up, "setup")


def test_a_bad_plugin_is_named(set_up):
    assert "cannot load no.such" in refusal(set_up, "serve", "cycles", SHUNTER_PLUGINS="no.such")


def test_a_port_in_use_is_named(set_up):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "already in use" in refusal(set_up, "serve", "web", f"--port={port}")
