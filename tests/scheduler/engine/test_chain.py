import logging

import pytest

from scheduler.engine import Chain, Filtered, Reason, Reservation, run_cycle
from scheduler.engine.policies import POLICIES, PoolChain
from tests.scheduler.engine.builders import job, node, snapshot


class Spy:
    """Takes part in every phase, and can be told to refuse or fail for one job."""

    def __init__(self, name, calls, fails=None, refuses=None, on=1):
        self.name, self.calls, self.fails, self.refuses, self.on = name, calls, fails, refuses, on

    def called(self, phase, *ids):
        self.calls.append((self.name, phase, *ids))
        aimed = not ids or self.on in ids
        if aimed and phase == self.fails:
            raise RuntimeError("boom")
        return Reason(self.name, "no", "refused") if aimed and phase == self.refuses else None

    def refresh(self, snapshot):
        self.called("refresh")

    def prefilter(self, snapshot, job):
        return self.called("prefilter", job.id)

    def filter(self, snapshot, jobs):
        reason = self.called("filter", *(job.id for job in jobs))
        return Filtered([j for j in jobs if not reason or j.id != self.on], {self.on: reason})

    def reserve(self, snapshot, job):
        return self.called("reserve", job.id) or Reservation(lambda: self.called("undo", job.id))


def cycle(ids=(1, 2), **middle):
    """Runs the chain a, b, c, in which b misbehaves."""
    calls = []
    chain = Chain([Spy("a", calls), Spy("b", calls, **middle), Spy("c", calls)])
    return run_cycle(chain, snapshot(*map(job, ids))), calls


def test_each_phase_visits_the_plugins_in_order():
    decisions, calls = cycle(ids=[1])
    phases = ["refresh", "prefilter", "filter", "reserve"]
    assert [call[:2] for call in calls] == [(name, phase) for phase in phases for name in "abc"]
    assert list(decisions.starts) == [1]


def test_a_refresh_error_ends_the_cycle():
    decisions, calls = cycle(fails="refresh")
    assert calls == [("a", "refresh"), ("b", "refresh")]
    assert decisions.error == "b (plugin 2) failed in refresh: RuntimeError: boom"
    assert not decisions.starts
    assert [reason.code for reason in decisions.waits.values()] == ["error", "error"]


@pytest.mark.parametrize("phase", ["prefilter", "reserve"])
def test_an_error_for_one_job_stops_that_job_only(phase):
    decisions, calls = cycle(fails=phase)
    assert list(decisions.starts) == [2]
    assert (decisions.waits[1].scheduler, decisions.waits[1].code) == ("b", "error")
    assert ("c", phase, 1) not in calls
    assert not decisions.error


def test_a_filter_gets_the_survivors_of_the_one_before():
    decisions, calls = cycle(refuses="filter")
    assert [call for call in calls if call[:2] == ("c", "filter")] == [("c", "filter", 2)]
    assert decisions.waits[1].scheduler == "b"


def test_filtering_stops_when_no_job_is_left():
    _, calls = cycle(ids=[1], refuses="filter")
    assert [call[0] for call in calls if call[1] == "filter"] == ["a", "b"]


def test_a_filter_error_ends_the_cycle_with_nothing_started():
    decisions, calls = cycle(fails="filter")
    assert not decisions.starts
    assert "b (plugin 2) failed in filter" in decisions.error
    assert "reserve" not in [call[1] for call in calls]


def test_a_filter_error_in_a_later_pass_takes_back_the_earlier_starts():
    calls = []

    class SecondPassFails(Spy):
        def filter(self, snapshot, jobs):
            return Filtered(jobs) if len(jobs) == 2 else 1 / 0

    chain = PoolChain("strict", [SecondPassFails("x", calls)])
    decisions = run_cycle(chain, snapshot(node(), job(1, priority=5), job(2)))
    assert not decisions.starts
    assert calls[-1] == ("x", "undo", 1)


@pytest.mark.parametrize("how", ["fails", "refuses"])
def test_a_stop_in_reserve_undoes_what_earlier_plugins_reserved(how):
    decisions, calls = cycle(ids=[1], **{how: "reserve"})
    assert calls[-3:] == [("a", "reserve", 1), ("b", "reserve", 1), ("a", "undo", 1)]
    assert decisions.waits[1].in_line


def test_a_failing_undo_does_not_keep_the_others_from_running(caplog):
    calls = []
    plugins = [Spy("a", calls), Spy("b", calls, fails="undo"), Spy("c", calls, refuses="reserve")]
    run_cycle(Chain(plugins), snapshot(job(1)))
    assert calls[-2:] == [("b", "undo", 1), ("a", "undo", 1)]
    assert "b (plugin 2) failed in reserve (undo)" in caplog.text


@pytest.mark.parametrize("phase", ["refresh", "prefilter", "filter", "reserve"])
def test_an_error_in_a_nested_chain_is_logged_once_with_phase_name_and_place(phase, caplog):
    inner = Chain([Spy("b", []), Spy("c", []), Spy("d", [], fails=phase)])
    decisions = run_cycle(Chain([Spy("a", []), inner]), snapshot(job(1), job(2)))
    [record] = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert f"d (plugin 2.3) failed in {phase}" in record.getMessage()
    assert record.exc_info[0] is RuntimeError
    assert decisions.waits[1].scheduler == "d"


def test_a_refusal_after_a_nested_chain_undoes_all_of_it():
    calls = []
    inner = Chain([Spy("a", calls), Spy("b", calls)])
    run_cycle(Chain([inner, Spy("c", calls, refuses="reserve")]), snapshot(job(1)))
    assert calls[-2:] == [("b", "undo", 1), ("a", "undo", 1)]


def test_survivors_are_logged_at_debug_level(caplog):
    with caplog.at_level(logging.DEBUG, "scheduler.engine"):
        cycle(refuses="filter")
    assert "a (plugin 1) let [1, 2] pass" in caplog.text
    assert "b (plugin 2) let [2] pass" in caplog.text


def test_many_tiers_start_without_a_pass_for_each():
    calls = []
    queue = [job(n, priority=-n) for n in range(1, 50)]
    decisions = run_cycle(PoolChain("strict", [Spy("x", calls)]), snapshot(node(cpus=40), *queue))
    assert list(decisions.starts) == list(range(1, 41))
    assert [call[1] for call in calls].count("filter") == 3


def test_a_bare_chain_goes_on_to_the_next_batch_without_filtering_again():
    seen = []

    def one_at_a_time(snapshot, jobs):
        seen.append([each.id for each in jobs])
        return Filtered(jobs[:1], next_up=[[each] for each in jobs[1:]])

    decisions = run_cycle(only("filter", one_at_a_time), snapshot(job(1), job(2), job(3)))
    assert (list(decisions.starts), decisions.waits, seen) == ([1, 2, 3], {}, [[1, 2, 3]])


@pytest.mark.parametrize("policy", POLICIES)
def test_a_sites_filter_orders_each_tier(policy):
    newest_first = only("filter", lambda _, jobs: Filtered(jobs[::-1]))
    state = snapshot(node(cpus=3), job(1, priority=5), job(2), job(3))
    assert list(run_cycle(PoolChain(policy, [newest_first]), state).starts) == [1, 3, 2]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("phase", ["prefilter", "reserve"])
def test_explaining_starts_nothing_even_if_a_plugin_changes_its_mind(policy, phase):
    refusal = Reason("Site", "busy", "try again", in_line=True)
    fickle = only(phase, lambda snapshot, job: None if snapshot.explain else refusal)
    decisions = run_cycle(PoolChain(policy, [fickle]), snapshot(node(), job(1)))
    assert (decisions.starts, decisions.waits) == ({}, {1: refusal})


def only(phase, method):
    return Chain([type("Site", (), {"name": "Site", phase: staticmethod(method)})()])


def test_a_job_dropped_without_a_word_still_names_the_plugin():
    decisions = run_cycle(only("filter", lambda *_: Filtered([])), snapshot(job(1)))
    assert decisions.waits[1] == Reason("Site", "filtered", "dropped by Site")


@pytest.mark.parametrize(
    ("phase", "method", "complaint"),
    [
        ("prefilter", lambda *_: False, "bool in place of Reason"),
        ("prefilter", lambda *_: Reason("S", "c", "m", ["1"]), "must hold job ids"),
        ("prefilter", lambda *_: Reason("S", "c", "m", (), {"wait": 1e999}), "not JSON compliant"),
        ("prefilter", lambda *_: Reason("S", "c", "\0"), "cannot hold a NUL"),
        ("filter", lambda _, jobs: Filtered(jobs, {}, [jobs]), "repeated job 1"),
        ("reserve", lambda *_: True, "bool in place of Reason or Reservation"),
        ("filter", lambda _, jobs: jobs, "list in place of Filtered"),
        ("filter", lambda *_: Filtered([], {1: "no"}), "str in place of Reason"),
        ("filter", lambda _, jobs: Filtered(jobs * 2), "repeated job 1"),
        ("filter", lambda *_: Filtered([job(1, cpus=0)]), "changed or repeated job 1"),
    ],
)
def test_a_wrong_answer_is_the_plugins_error(phase, method, complaint):
    decisions = run_cycle(only(phase, method), snapshot(job(1)))
    assert not decisions.starts
    assert complaint in decisions.waits[1].message
