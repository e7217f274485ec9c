import hypothesis
import pytest

from profiling import stores

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def home(settings, tmp_path):
    """A data folder, and so an embedded sample store, of the test's own."""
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
