"""Limits that change while a job runs, and the deadline that it is told."""

import time
import uuid

import pytest

from shunter.node import time_limit
from shunter.node.time_limit import TimeLimit
from tests.shunter.node.builders import as_root, printed, wait_for_output, with_steps
from tests.support.waiting import until

WARNING = {"number": 10, "before_s": 60, "to": "script"}
SHOW = 'echo "${SHUNTER_DEADLINE-unset} [$(cat "$SHUNTER_DEADLINE_FILE")]"'
UNTIL_THE_FILE_CHANGES = (
    'while [ "$(cat "$SHUNTER_DEADLINE_FILE")" = "$SHUNTER_DEADLINE" ]; do sleep .05; done'
)


def new_limit(limit_s):
    return [{"id": uuid.uuid4().hex, "time_limit_s": limit_s}]


def test_a_job_finds_its_deadline(node):
    before = int(time.time())
    variable, in_file = node.run(SHOW, time_limit_s=600)[1].split()
    assert before + 600 <= int(variable) <= time.time() + 600
    assert in_file == f"[{variable}]"


def test_a_job_without_a_limit_does_not_inherit_its_submitters_deadline(node):
    inherited = {"SHUNTER_DEADLINE": "5", "SHUNTER_DEADLINE_FILE": "/no/such"}
    assert node.run(SHOW, env=inherited)[1] == "unset []\n"


@as_root
def test_a_job_under_another_account_can_read_the_file(node):
    variable, in_file = node.run(SHOW, time_limit_s=600, account="daemon")[1].split()
    assert in_file == f"[{variable}]"


@pytest.mark.parametrize("limit_s", [900, None])
def test_the_file_and_new_steps_follow_a_change(node, limit_s):
    script = f"{SHOW}; {UNTIL_THE_FILE_CHANGES}; srun sh -c '{SHOW}'"
    record = node.start(script, time_limit_s=600, **with_steps())
    wait_for_output(record, "\n")
    node.send(record, instructions=new_limit(limit_s))
    until(record.ending)
    first, _, variable, in_file = printed(record).split()
    if limit_s:
        assert (int(variable), in_file) == (pytest.approx(int(first) + 300, abs=1), f"[{variable}]")
    else:
        assert (variable, in_file) == ("unset", "[]")


@pytest.mark.parametrize("limit_s", [600, None])
def test_a_job_whose_limit_was_extended_outlives_the_old_one(node, limit_s):
    order = node.order("sleep 1.5", time_limit_s=1)
    node.apply([order | {"instructions": new_limit(limit_s)}], [])
    assert until(node.attempts._record(order["id"]).ending)["outcome"] == "succeeded"


@pytest.mark.parametrize("limit_s", [600, None])
def test_a_shortened_limit_stops_the_job(node, limit_s):
    record = node.start("echo ready; sleep 600", time_limit_s=limit_s)
    wait_for_output(record, "ready")
    node.send(record, instructions=new_limit(1))
    assert until(record.ending)["outcome"] == "timeout"


def test_a_real_job_is_warned_by_its_new_limit_and_again_after_an_extension(node):
    script = "trap 'echo warned' USR1; echo ready; while :; do sleep .05; done"
    record = node.start(script, time_limit_s=6000, warning_signal=WARNING)
    wait_for_output(record, "ready")
    for times, limit_s in enumerate((61, 62), 1):
        node.send(record, instructions=new_limit(limit_s))
        wait_for_output(record, "warned", times)


@pytest.mark.parametrize(
    ("changes", "warned_at"),
    [
        pytest.param({}, [40], id="no change"),
        pytest.param({10: 200}, [140], id="extended before the warning"),
        pytest.param({50: 200}, [40, 140], id="extended after it"),
        pytest.param({50: 90}, [40], id="shortened after it"),
        pytest.param({50: 100}, [40], id="set to the same after it"),
        pytest.param({20: 70}, [20], id="shortened to within the warning"),
        pytest.param({10: None}, [], id="lifted"),
    ],
)
def test_the_warning_is_timed_from_the_current_limit(monkeypatch, changes, warned_at):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(time_limit, "time", clock := Clock())
    limit, seen = TimeLimit({"time_limit_s": 100, "warning_signal": WARNING}), []
    for clock.now in range(300):
        if clock.now in changes:
            limit.change(changes[clock.now])
        if limit.take_due_warning():
            seen.append(clock.now)
    assert seen == warned_at
