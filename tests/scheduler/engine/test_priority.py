import pytest

from scheduler.engine import Pool
from scheduler.engine.aging import effective_priority, reaches_at
from tests.scheduler.engine.builders import DAY, HOUR, NOW, job, node, running, strict


@pytest.mark.parametrize(
    ("priority", "waited", "effective"),
    [
        pytest.param(0, DAY - 1, 0, id="only whole steps count"),
        pytest.param(0, DAY, 1, id="a step counts as it ends"),
        pytest.param(0, 4 * DAY + 23 * HOUR, 4, id="four days and 23 hours are four steps"),
        pytest.param(0, 99 * DAY, 14, id="aging stops at the cap"),
        pytest.param(3, 9 * DAY, 3, id="a raised priority does not age"),
        pytest.param(-1, 9 * DAY, -1, id="a lowered priority does not age"),
        pytest.param(0, None, 0, id="no submission time means no aging"),
        pytest.param(0, -3 * DAY, 0, id="a time in the future means no aging"),
    ],
)
def test_effective_priority(priority, waited, effective):
    assert effective_priority(job(1, priority, waited), Pool("lab"), NOW) == effective


def test_a_pool_sets_its_own_step_and_cap():
    pool = Pool("lab", aging_step_s=60, aging_cap=5)
    assert [effective_priority(job(1, waited=w), pool, NOW) for w in (150, 900)] == [2, 5]


def test_aging_reaches_the_cap_and_nothing_beyond():
    assert reaches_at(job(1, waited=DAY), Pool("lab"), 14) == NOW + 13 * DAY
    assert reaches_at(job(1), Pool("lab"), 15) is None
    assert reaches_at(job(1, priority=2), Pool("lab"), 3) is None


def test_each_job_is_blocked_by_exactly_the_tier_above():
    waits = strict(node(), running(1), job(2, 1), job(3, 5), job(4, 9), job(5, 5)).waits
    assert {id: list(r.blocked_by) for id, r in waits.items()} == {
        2: [3, 5],
        3: [4],
        5: [4],
        4: [1],
    }
    assert waits[2].message == "blocked by high priority jobs, current priority: 1"
    assert (waits[2].scheduler, waits[2].code) == ("PriorityScheduler", "priority")
    assert waits[3] is waits[5]


@pytest.mark.parametrize(
    ("first", "code"), [(job(1, 9, cpus=12), "never_fits"), (job(1, 9, held=True), "held")]
)
def test_a_job_that_cannot_start_blocks_nobody(first, code):
    decisions = strict(node(cpus=10), first, job(2, cpus=3))
    assert decisions.waits[1].code == code
    assert list(decisions.starts) == [2]


def test_an_aged_job_goes_before_a_fresh_one_of_higher_priority():
    decisions = strict(node(), job(1, waited=4 * DAY + 23 * HOUR), job(2, priority=3))
    assert list(decisions.starts) == [1]


def test_the_message_gives_the_effective_priority():
    waits = strict(node(), running(1), job(2, waited=2 * DAY), job(3, 9)).waits
    assert waits[2].message.endswith("current priority: 2")


def test_equals_start_in_submission_order():
    assert list(strict(node(cpus=2), job(1), job(2), job(3)).starts) == [1, 2]


def test_when_a_tier_has_started_the_next_is_tried_at_once():
    assert list(strict(node(cpus=3), job(1, 1), job(2, 5), job(3, 9)).starts) == [3, 2, 1]


def test_a_waiting_tier_blocks_a_lower_job_that_would_fit():
    decisions = strict(node(cpus=4), job(1, 9, cpus=2), job(2, 9, cpus=4), job(3))
    assert list(decisions.starts) == [1]
    assert list(decisions.waits[3].blocked_by) == [2]
    assert list(decisions.waits[2].blocked_by) == [1]
