import itertools

import pytest
from django.core.cache import caches

from core import sharing
from scheduler.services import pools
from tests.scheduler.builders import lease_pool, queue

pytestmark = pytest.mark.django_db

REFRESH = {"HX-Request": "true"}
PAGES = ("/jobs/", "/pools/lab/")


@pytest.fixture
def lab(admin):
    return lease_pool(admin, "lab", cpus=1)


@pytest.fixture
def slow(monkeypatch):
    monkeypatch.setattr(sharing, "TTL_PER_READ_SECOND", 1e9)
    monkeypatch.setattr(sharing, "MAX_TTL_S", 3600)


@pytest.fixture
def read(rf):
    """Returns how many times the reading had been done when its result was made."""
    readings = itertools.count(1)
    return lambda **headers: sharing.shared(rf.get("/", headers=headers), (), readings.__next__)


def test_a_refresh_gets_the_cached_result_and_a_page_load_a_new_one(slow, read):
    assert [read(), read(**REFRESH), read(), read(**REFRESH)] == [1, 1, 2, 2]


def test_a_quick_result_is_not_cached_and_evicts_the_older_one(slow, read, monkeypatch):
    read()
    monkeypatch.setattr(sharing, "TTL_PER_READ_SECOND", 0)
    assert [read(), read(**REFRESH)] == [2, 3]


def test_a_damaged_file_is_a_cache_miss(slow, read, settings):
    read()
    [kept] = settings.CACHES["shared"]["LOCATION"].iterdir()
    kept.write_bytes(kept.read_bytes()[:-4])
    assert read(**REFRESH) == 2


def test_a_full_disk_only_turns_the_cache_off(slow, read, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caches["shared"], "set", refuse)
    assert [read(), read(**REFRESH)] == [1, 2]


@pytest.mark.parametrize("path", PAGES)
def test_users_who_see_the_same_share_a_cached_result(slow, lab, owner, outsider, browse, path):
    queue(lab, owner, name="earlier")
    browse(owner).get(path)
    queue(lab, owner, name="later-on")
    refreshed = browse(outsider).get(path, headers=REFRESH).text
    assert ("earlier" in refreshed, "later-on" in refreshed) == (True, False)
    assert "later-on" in browse(outsider).get(path).text


@pytest.mark.parametrize("path", PAGES)
def test_a_refresh_never_shows_what_a_private_pool_hides(
    slow, lab, admin, owner, outsider, browse, path
):
    queue(lab, owner, name="hush-hush")
    assert "hush-hush" in browse(outsider).get(path).text
    pools.change(lab, by=admin, private=True)
    for viewer in (admin, owner):
        assert "hush-hush" in browse(viewer).get(path).text
        assert "hush-hush" not in browse(outsider).get(path, headers=REFRESH).text
