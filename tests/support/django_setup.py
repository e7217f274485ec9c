"""A pytest plugin that sets Django up, with a data folder of its own, before any test loads."""

import gc
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django
import pytest
from django.conf import settings

from shunter import apps
from tests.support import servers
from tests.support.service import clean_environment


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep the rows in PostgreSQL")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    on_postgres = early_config.known_args_namespace.postgres
    stack = ExitStack()
    early_config.add_cleanup(stack.close)
    for name in os.environ.keys() - clean_environment().keys():
        del os.environ[name]
    home = os.environ["SHUNTER_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
    if on_postgres:
        try:
            os.environ["DATABASE_URL"] = stack.enter_context(servers.postgres())
        except pytest.skip.Exception as skip:
            print(f"Skipped the run on PostgreSQL: {skip}", file=sys.__stderr__)
            stack.close()
            sys.exit()
    apps.activate()
    if not on_postgres:
        # A file, so that threads meet the locks that processes do.
        settings.DATABASES["default"]["TEST"] = {"NAME": str(Path(home, "test.sqlite3"))}
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    settings.WHITENOISE_AUTOREFRESH = True  # Or each test's client would list every static file.
    django.setup()


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would go through all that the tests have imported.
