import random

import pytest
from django.db import connection
from django.db.models import Q
from django.utils import timezone

from core import paging
from profiling.filters import ProfileFilter
from profiling.models import ProfileRun

pytestmark = pytest.mark.django_db


def create_run(**fields):
    return ProfileRun.objects.create(cluster="c", started_at=timezone.now(), **fields)


@pytest.mark.parametrize("at_once", [0, 100])
@pytest.mark.parametrize("valued", [0, 7, 10, 23])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_pages_together_are_the_whole_order_with_nulls_last(
    monkeypatch, admin, at_once, valued, sign
):
    monkeypatch.setattr(paging, "MAX_KEYS_AT_ONCE", at_once)
    values = random.Random(0).sample([n % 4 for n in range(valued)] + [None] * (23 - valued), 23)
    runs = [create_run(job=n, peak_rss_kib=value) for n, value in enumerate(values)]
    sort = {"sort": "peak_rss" if sign == 1 else "-peak_rss"}
    pages = paging.Paginator(ProfileFilter(sort, ProfileRun.objects.seen_by(admin)).qs, 5)
    wanted = sorted(runs, key=lambda r: (r.peak_rss_kib is None, sign * (r.peak_rss_kib or 0)))
    assert [list(page) for page in pages] == [wanted[n : n + 5] for n in range(0, 23, 5)]


def runs_named(*names):
    return [create_run(job=n, name=name) for n, name in enumerate(names)]


@pytest.mark.parametrize("at_once", [0, 2, 3, 4])
def test_a_search_finds_all_however_many_they_are(monkeypatch, at_once):
    monkeypatch.setattr(paging, "MAX_KEYS_AT_ONCE", at_once)
    runs_named(*"ababa")
    found = paging.searched(ProfileRun.objects.order_by("-job"), Q(name="a"))
    assert [run.job for run in found] == [4, 2, 0]


def test_a_queryset_that_is_sorted_again_is_paged_in_its_new_order():
    runs = runs_named(*"abc")
    by_memory = paging.order_nulls_last(ProfileRun.objects.all(), "peak_rss_kib", descending=False)
    assert list(paging.Paginator(by_memory.order_by("-name"), 2).page(1)) == [runs[2], runs[1]]


def test_the_admin_site_estimates_only_a_whole_large_table_on_postgresql(
    monkeypatch, browse, admin
):
    def count(query=""):
        page = browse(admin).get(f"/admin/profiling/profilerun/?{query}")
        return page.context["cl"].result_count

    runs_named(*"aaab")
    with connection.cursor() as cursor:
        cursor.execute(f"ANALYZE {ProfileRun._meta.db_table}")
    ProfileRun.objects.filter(name="b").delete()
    assert count() == 3
    monkeypatch.setattr(paging, "MAX_EXACT_COUNT", 3)
    assert count("name=a") == 3
    assert count() == count("q=&p=1&o=1") == (4 if connection.vendor == "postgresql" else 3)
