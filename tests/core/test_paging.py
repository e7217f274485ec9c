import random

import pytest
from django.utils import timezone

from core import paging
from profiling.filters import ProfileFilter
from profiling.models import ProfileRun

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("few", [0, 100])
@pytest.mark.parametrize("valued", [0, 7, 10, 23])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_pages_together_are_the_whole_order_with_nulls_last(
    monkeypatch, admin, few, valued, sign
):
    monkeypatch.setattr(paging, "FEW", few)
    values = random.Random(0).sample([n % 4 for n in range(valued)] + [None] * (23 - valued), 23)
    runs = ProfileRun.objects.bulk_create(
        ProfileRun(cluster="c", job=n, started_at=timezone.now(), peak_rss_kib=value)
        for n, value in enumerate(values)
    )
    sort = {"sort": "peak_rss" if sign == 1 else "-peak_rss"}
    pages = paging.Paginator(ProfileFilter(sort, ProfileRun.objects.seen_by(admin)).qs, 5)
    wanted = sorted(runs, key=lambda r: (r.peak_rss_kib is None, sign * (r.peak_rss_kib or 0)))
    assert [list(page) for page in pages] == [wanted[n : n + 5] for n in range(0, 23, 5)]
