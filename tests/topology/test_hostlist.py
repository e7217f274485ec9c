import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.topology.recorded import cases, each
from topology.fabric.hostlist import HostlistError, expand, fold
from topology.fabric.orders import folded

RECORDED = [case for case in cases("hostlists.jsonl") if not case["quirk"]]
LIMIT = 1_000_000


@each([case for case in RECORDED if case["ok"]])
def test_it_reads_and_folds_as_slurm_does(case):
    names = expand(case["expr"], limit=LIMIT)
    assert len(names) == case["count"]
    assert case["hosts"] in (None, names)
    assert fold(names) == case["folded"]
    assert folded(set(names)) == case["sorted_unique"]


@each([case for case in RECORDED if not case["ok"]])
def test_it_refuses_what_slurm_refuses(case):
    with pytest.raises(HostlistError, match="position"):
        expand(case["expr"], limit=LIMIT)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [("web01,web3", 2), ("a1,a01", 2), ("x,y[001,003],z", 4), ("r[0-1]_b[0-1]", 4)],
)
def test_each_host_is_counted_and_survives_a_fold(text, hosts):
    names = expand(text, limit=LIMIT)
    assert (len(set(names)), expand(fold(names), limit=LIMIT)) == (hosts, names)


def test_an_error_gives_its_position():
    with pytest.raises(HostlistError, match="position 2 is never closed"):
        expand("n[01", limit=9)


def test_a_huge_list_is_refused_before_it_is_expanded():
    with pytest.raises(HostlistError, match="limit of 1,000,000 names"):
        expand("n[1-60000]x[1-60000]", limit=LIMIT)


@given(st.lists(st.from_regex(r"[ab]-?[0-9]{0,3}", fullmatch=True)))
def test_expanding_a_fold_gives_back_the_names(names):
    assert expand(fold(names), limit=LIMIT) == names
