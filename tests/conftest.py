import json
import shutil
import signal

import hypothesis
import plotly.graph_objects as go
import pytest
from django.db import connection

from core import charts
from profiling import stores
from tests.support.service import migrated_database

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    """A shell's background job ignores these signals, and so would each process that we start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture(scope="session")
def django_db_keepdb(django_db_modify_db_settings):
    """On SQLite, gives pytest-django a copy of a migrated file, which saves each worker seconds."""
    if connection.vendor != "sqlite":
        return False
    shutil.copy(migrated_database(), connection.settings_dict["TEST"]["NAME"])
    return True


@pytest.fixture(autouse=True, scope="session")
def no_stored_logins(tmp_path_factory):
    """The developer's own `shunter login` must not lead a test to their real server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(autouse=True, scope="session")
def charts_checked_by_plotly():
    """Puts every chart through Plotly's classes, since the product builds them as plain JSON.

    The classes refuse an unknown property or value, and rewrite shorthand that plotly.js ignores.
    """

    def figure(*args, **kwargs):
        ours = unchecked(*args, **kwargs)
        if (text := json.dumps(ours, default=str)) not in checked:
            plain = json.loads(text)
            theirs = go.Figure(plain | {"layout": plain["layout"] | {"template": {}}}).to_dict()
            assert _paths(ours) <= _paths(theirs), _paths(ours) - _paths(theirs)
            checked.add(text)
        return ours

    unchecked, checked = charts.figure, set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(charts, "figure", figure)
        yield


def _paths(value, above=()):
    if isinstance(value, dict):
        below = (_paths(v, (*above, key)) for key, v in value.items() if v is not None)
        return {above}.union(*below)
    if isinstance(value, list | tuple):
        return set().union(*(_paths(each, above) for each in value if isinstance(each, dict)))
    return {above}


@pytest.fixture(autouse=True)
def tokens_that_spell_no_word(monkeypatch):
    """Tests assert that a page lacks a word such as "bob", which a CSRF token may hold."""
    monkeypatch.setattr("django.middleware.csrf.CSRF_ALLOWED_CHARS", "JQXZ")


@pytest.fixture
def home(settings, tmp_path):
    """Gives the test its own data folder, and so its own embedded sample store."""
    settings.SHUNTER_HOME = tmp_path
    stores.current.cache_clear()
    yield tmp_path
    stores.current.cache_clear()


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
