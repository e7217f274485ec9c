import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from topology.fabric.hostlist import HostlistError, count, expand, fold

LINES = (Path(__file__).parents[1] / "data" / "hostlists.jsonl").read_text().splitlines()
RECORDED = [case for case in map(json.loads, LINES) if not case["quirk"]]
LIMIT = 1_000_000


@pytest.mark.parametrize("case", [c for c in RECORDED if c["ok"]], ids=lambda c: c["id"])
def test_it_reads_and_folds_as_slurm_does(case):
    names = expand(case["expr"], limit=LIMIT)
    assert count(case["expr"]) == len(names) == case["count"]
    assert case["hosts"] in (None, names)
    if len(names) <= 65_536:  # Slurm prints longer ranges than it can read back.
        assert fold(names) == case["folded"]


@pytest.mark.parametrize("case", [c for c in RECORDED if not c["ok"]], ids=lambda c: c["id"])
def test_it_refuses_what_slurm_refuses(case):
    with pytest.raises(HostlistError, match="position"):
        expand(case["expr"], limit=LIMIT)


def test_an_error_gives_its_position():
    with pytest.raises(HostlistError, match="position 2 is never closed"):
        count("n[01")


def test_a_huge_list_is_refused_before_it_is_expanded():
    with pytest.raises(HostlistError, match="limit of 1,000,000 names"):
        expand("n[1-60000]x[1-60000]", limit=LIMIT)


@given(st.lists(st.from_regex(r"[ab]-?[0-9]{0,3}", fullmatch=True)))
def test_expanding_a_fold_gives_back_the_names(names):
    assert expand(fold(names), limit=LIMIT) == names
