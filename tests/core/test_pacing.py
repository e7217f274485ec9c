import heapq

import pytest

from core.pacing import CPU_SHARE, HEADER, MIN_INTERVAL_S, RefreshBudget


def watched_for_an_hour(pages, took_s):
    """Simulate the open pages, and return the intervals that they were given."""
    budget, due, waits = RefreshBudget(), [100.0] * pages, []
    while (now := heapq.heappop(due)) < 3700:
        waits.append(budget.spend(took_s, now))
        heapq.heappush(due, now + waits[-1])
    return waits


def test_a_few_pages_refresh_at_the_shortest_interval():
    assert set(watched_for_an_hour(3, CPU_SHARE / 4)) == {MIN_INTERVAL_S}


def test_many_pages_together_keep_to_their_share():
    assert len(watched_for_an_hour(50, CPU_SHARE)) == pytest.approx(3600, rel=0.05)


@pytest.mark.django_db
def test_only_a_refresh_is_paced(owner, browse):
    assert HEADER not in browse(owner).get("/").headers
    assert float(browse(owner).get("/", headers={"HX-Request": "true"})[HEADER]) >= MIN_INTERVAL_S
