import itertools
import shutil

import psycopg
import pytest

from tests.deploy.commands import environment, set_up_at_once
from tests.support import servers

_numbers = itertools.count()


@pytest.fixture(scope="package")
def new_database():
    """Makes databases on one server, and returns their URLs."""
    with servers.postgres() as url:

        def make(like="template1"):
            name = f"shunter{next(_numbers)}"
            with psycopg.connect(url, autocommit=True) as db:
                db.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2]}")
            return f"{url.rpartition('/')[0]}/{name}"

        yield make


@pytest.fixture(scope="package")
def first_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    set_up_at_once(*[(["setup"], environment(folder))] * 2)
    return folder


@pytest.fixture
def set_up(first_home, tmp_path):
    """An embedded data folder, as `shunter setup` leaves it."""
    return shutil.copytree(first_home, tmp_path / "home")
