import pytest

from scheduler.services.turns import Turns

SLOW, OTHER = 1, 2


@pytest.mark.parametrize(
    ("other_started_jobs_at", "took_s", "delay_s"),
    [(99, 1, 3), (99, 0.01, 0), (50, 1, 0), (None, 1, 0)],
)
def test_a_slow_pool_waits_only_while_another_starts_jobs(other_started_jobs_at, took_s, delay_s):
    turns, at = Turns(), other_started_jobs_at or 99
    turns.record(OTHER, began=at, ended=at, started_jobs=other_started_jobs_at is not None)
    turns.record(SLOW, began=100, ended=100 + took_s, started_jobs=True)
    assert turns.delay_s(SLOW, now=100 + took_s) == delay_s
    assert turns.delay_s(SLOW, now=104) == turns.delay_s(OTHER, now=101) == 0
