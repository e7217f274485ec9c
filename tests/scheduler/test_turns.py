import pytest

from scheduler.services.turns import BATCH_DELAY_S, Turns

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


@pytest.mark.parametrize(
    ("gap_s", "started", "delay_s"),
    [(0.001, False, BATCH_DELAY_S), (0.001, True, 0), (0.03, False, 0)],
)
def test_only_cycles_that_come_back_to_back_and_start_nothing_are_put_off(gap_s, started, delay_s):
    turns = Turns()
    turns.record(OTHER, began=99.99, ended=100, started_jobs=True)
    turns.record(OTHER, began=100 + gap_s, ended=100.04, started_jobs=started)
    assert turns.delay_s(OTHER, now=100.04) == pytest.approx(delay_s)
