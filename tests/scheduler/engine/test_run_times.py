"""Run times learnt from the past, and the starts and the order that follow from them."""

import pytest

from scheduler.engine.forecast import forecast
from scheduler.engine.likely import Calibration, Outcome, Waits, drawn_waits
from scheduler.engine.run_times import RunTimes
from tests.scheduler.engine.builders import DAY, NOW, cycle, job, node, running, simulation


def history(*runs):
    """Each run is its seconds, how often it happened, and its job's fields."""
    learnt = RunTimes()
    for ran_s, count, fields in runs:
        for _ in range(count):
            learnt.record(job(0, **fields), ran_s)
    return learnt


PAST = history(
    (10, 2, {"owner": "ann", "name": "test", "limit": 100}),
    (50, 12, {"owner": "ann", "name": "train", "limit": 100}),
    (900, 12, {"owner": "ann", "limit": 1000}),
    (30, 200, {"owner": "bob"}),
)


@pytest.mark.parametrize(
    ("fields", "lasted_s", "times"),
    [
        ({"owner": "ann", "name": "test", "limit": 100}, 0, {10}),
        ({"owner": "ann", "name": "test", "limit": 100}, 20, {50}),
        ({"owner": "ann", "name": "train", "limit": 40}, 0, {40}),
        ({"owner": "ann", "name": "new", "limit": 100}, 0, {50}),
        ({"owner": "ann", "name": "new", "limit": 200}, 0, {180}),
        ({"owner": "eve"}, 0, {30}),
        ({"owner": "eve", "limit": 200}, 100, {110, 150, 190}),
        ({"owner": "eve"}, 100, {120, 200, 280}),
    ],
)
def test_the_closest_kind_that_lasted_longer_tells(fields, lasted_s, times):
    assert set(PAST.candidates(job(1, **fields), lasted_s)) == times


def test_jobs_without_limits_get_a_likely_start_once_there_is_history():
    pool = simulation(
        "strict", node(), running(1, ran=10, owner="bob"), job(2, owner="bob"), job(3)
    )
    assert drawn_waits(pool, [2, 3], PAST) == {2: (20, 20, 20), 3: (50, 50, 50)}
    assert drawn_waits(pool, [2, 3], history((30, 9, {}))) == {}


def test_a_range_grows_to_hold_four_in_five_of_the_past_starts():
    drawn = Waits(990, 990, 990)
    outcomes = [Outcome(drawn, waited_s) for waited_s in range(10, 2000, 20)]
    early, likely, late = Calibration.of(outcomes).applied_to(drawn)
    assert (sum(early <= each.waited_s <= late for each in outcomes), likely) == (80, 990)
    assert Calibration.of(outcomes[:5]).applied_to(drawn) == drawn


def test_the_shorter_job_goes_first_until_the_other_has_waited_out_the_guard():
    def decided(waited):
        long, short = job(1, waited=waited, expected_s=900), job(2, expected_s=10)
        return cycle("short_first", node(), long, short, short_first=True, aging_cap=0)

    assert list(decided(2 * DAY).starts) == [1]
    assert list(decided(2 * DAY - 1).starts) == [2]
    queue = job(1, waited=9, expected_s=900), job(2, expected_s=10)
    passed = cycle("short_first", node(), running(3), *queue, short_first=True).waits[1]
    assert passed.message.endswith("shorter go ahead of one that has waited under 2 d")


def test_a_forecast_counts_on_the_guard():
    queue = job(1, waited=50, limit=10, expected_s=900), job(2, limit=10, expected_s=10)
    pool = simulation(
        "short_first", node(), running(3, limit=60), *queue, short_first=True, guard_s=100
    )
    assert forecast(pool, [1, 2]).starts == {1: NOW + 60, 2: NOW + 70}
