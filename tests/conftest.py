"""Django is set up here, with a data folder of its own and, given `--postgres`, a server."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django
import hypothesis
import pytest
from django.conf import settings

from shunter import apps
from tests.support import servers
from tests.support.service import clean_environment

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep the rows in PostgreSQL")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    stack = ExitStack()
    config.add_cleanup(stack.close)
    for name in os.environ.keys() - clean_environment().keys():
        del os.environ[name]
    home = os.environ["SHUNTER_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
    if config.getoption("postgres"):
        try:
            os.environ["DATABASE_URL"] = stack.enter_context(servers.postgres())
        except pytest.skip.Exception as skip:
            pytest.exit(f"Skipped the run on PostgreSQL: {skip}", returncode=0)
    apps.activate()
    if not config.getoption("postgres"):
        # A file, so that threads meet the locks that processes do.
        settings.DATABASES["default"]["TEST"] = {"NAME": str(Path(home, "test.sqlite3"))}
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    django.setup()


@pytest.fixture
def admin(django_user_model):
    return django_user_model.objects.create_superuser("admin")


@pytest.fixture
def owner(django_user_model):
    return django_user_model.objects.create_user("owner")


@pytest.fixture
def outsider(django_user_model):
    return django_user_model.objects.create_user("outsider")


@pytest.fixture
def browse(client):
    def as_user(user):
        client.force_login(user)
        return client

    return as_user
