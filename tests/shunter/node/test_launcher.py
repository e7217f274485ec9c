"""A supervisor whose job was short may run another, which must not be able to tell."""

import signal

import psutil
import pytest

from tests.shunter.node.builders import printed
from tests.support.waiting import until

SAYS_ITS_PARENT = "echo $PPID"


def idle_supervisor(node):
    """Returns the record of a job whose supervisor now waits for another."""
    seen = set()

    def run_until_one_is_reused():
        record = node.start(SAYS_ITS_PARENT)
        until(record.ending)
        is_reused = printed(record) in seen
        seen.add(printed(record))
        return is_reused and record

    return until(run_until_one_is_reused, "a supervisor to be used twice")


def test_short_jobs_share_a_supervisor_that_gathers_no_open_files(node):
    by_parent = {}
    for _ in range(12):
        ending, text = node.run(
            "echo $PPID $(ls /proc/self/fd) $A; A=1; sleep .05; ls /proc/$PPID/fd"
        )
        parent, own, *theirs = text.replace(" ", "\n", 1).splitlines()
        assert (ending["outcome"], own) == ("succeeded", "0 1 2 3")
        by_parent.setdefault(parent, []).append(len(theirs))
    first, *_, last = max(by_parent.values(), key=len)
    assert last <= first + 1  # A file of /proc that it has open just then.


def test_a_late_stop_of_one_job_never_reaches_the_next(node, tmp_path):
    ended, go = idle_supervisor(node), tmp_path / "go"
    waiting = [node.start(f"echo $PPID; until [ -e {go} ]; do sleep .05; done") for _ in range(3)]
    until(lambda: all(map(printed, waiting)))
    ended.ask_to_stop()
    go.touch()
    assert {until(each.ending)["outcome"] for each in waiting} == {"succeeded"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_next_job_runs_though_an_idle_supervisor_was_ended(node, number):
    supervisor = idle_supervisor(node).supervisor()
    supervisor.signal(number)
    until(lambda: not supervisor.is_alive())
    assert node.run("echo next")[1] == "next\n"


def test_an_idle_supervisor_exits(node):
    process = psutil.Process(idle_supervisor(node).supervisor().pid)
    until(lambda: not process.is_running(), "the supervisor to exit")
