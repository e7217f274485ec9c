import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bytewindows import Loader
from datasets.probes import checks, overlap
from datasets.splits import DEFAULT_SHARES, layout, parse_splits

NOISE = random.Random(0).randbytes(100_000)
SPLITS = layout(parse_splits(DEFAULT_SHARES), len(NOISE))


def run_check(folder, data=NOISE, seq_len=64, max_overlap=0.01, **options):
    (folder / "corpus").write_bytes(data)
    return checks.check(
        str(folder / "corpus"), SPLITS, seq_len, max_overlap, lambda _: None, **options
    )


def failed(result):
    assert result["passed"] == all(each["passed"] for each in result["checks"])
    return {each["code"] for each in result["checks"] if not each["passed"]}


@pytest.mark.parametrize("seq_len", [4, 64, 4990, 4999])
def test_a_correct_loader_on_noise_passes(tmp_path, seq_len):
    result = run_check(tmp_path, seq_len=seq_len)
    assert (failed(result), result["overlap"]) == (set(), {"val": 0, "test": 0})


def test_evidence_says_where_it_is_sampled(tmp_path):
    train = {
        each["code"]: each for each in run_check(tmp_path)["checks"] if each["split"] == "train"
    }
    assert train["matches_file"]["evidence"].startswith("512 of 89,936 windows")
    assert train["inside_split"]["evidence"] == "all 89,936 windows lie within bytes 0 to 89,999"
    assert (train["matches_file"]["sampled"], train["inside_split"]["sampled"]) == (True, False)


class Unshifted(Loader):
    def batch(self, step, out=None):
        return (super().batch(step)[0],) * 2


class SignExtends(Loader):
    def batch(self, step, out=None):
        pair = super().batch(step)
        return tuple(half.astype(np.int8) for half in pair) if self.dtype == "int64" else pair


class Unseeded(Loader):
    draws = itertools.count()

    def __post_init__(self):
        vars(self)["epoch"] = next(self.draws)
        super().__post_init__()


def ignoring(name):
    class Ignores(Loader):
        def __post_init__(self):
            vars(self)[name] = 0
            super().__post_init__()

    return Ignores


class OneTooFar(Loader):
    def positions(self, step):
        found = super().positions(step)
        return found + (found == self.split.n_windows - 1)


@pytest.mark.parametrize(
    ("faulty", "code"),
    [
        (Unshifted, "matches_file"),
        (SignExtends, "ids_in_range"),
        (Unseeded, "reproducible"),
        (ignoring("seed"), "varies"),
        (ignoring("epoch"), "varies"),
        (ignoring("rank"), "varies"),
        (ignoring("rank"), "ranks_disjoint"),
        (OneTooFar, "inside_split"),
    ],
)
def test_each_check_fails_on_its_planted_fault(tmp_path, faulty, code):
    assert code in failed(run_check(tmp_path, loader_type=faulty))


def test_a_paragraph_in_two_splits_is_found_with_its_share_and_both_offsets(tmp_path):
    leaky = NOISE[:96_000] + NOISE[1234:1734] + NOISE[96_500:]
    result = run_check(tmp_path, leaky)
    assert (failed(result), result["overlap"]) == ({"overlap"}, {"val": 0, "test": 436 / 4936})
    [example] = result["examples"]
    assert [example[key] for key in ("split", "offset", "first_offset", "length")] == [
        *("test", 96_000, 1234, 500)
    ]
    assert run_check(tmp_path, leaky, max_overlap=0.1)["passed"]


def test_a_passage_is_found_whole_although_its_opening_also_occurs_elsewhere(tmp_path):
    data = NOISE[50_000:50_100] + NOISE[100:96_000] + NOISE[50_000:52_100] + NOISE[98_100:]
    [example] = run_check(tmp_path, data)["examples"]
    assert (example["offset"], example["first_offset"], example["length"]) == (96_000, 50_000, 2100)


def test_a_large_later_split_is_sampled_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(overlap, "MAX_WINDOWS", 1000)
    result = run_check(tmp_path, NOISE[:97_500] + NOISE[:2500])
    assert result["overlap"]["test"] == pytest.approx(2436 / 4936, abs=0.002)
    assert result["checks"][-1]["sampled"]
    assert "of 988 evenly spaced windows" in result["checks"][-1]["evidence"]


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(b"\0\1\x80"), min_size=30, max_size=200).map(bytes),
    *(st.integers(1, 9), st.integers(1, 40), st.integers(1, 200)),
)
def test_overlap_equals_a_plain_search(tmp_path_factory, data, seq_len, chunk, max_windows):
    (file := tmp_path_factory.getbasetemp() / "overlap").write_bytes(data)
    first, later = layout([("a", 0.5), ("b", 0.5)], len(data))
    with pytest.MonkeyPatch.context() as patch, file.open("rb") as opened:
        patch.setattr(overlap, "CHUNK", chunk)
        patch.setattr(overlap, "MAX_WINDOWS", max_windows)
        found = overlap.overlap(opened, first, later, seq_len, lambda _: None)
    cut, every = later["offset"], -(-(later["length"] - seq_len) // max_windows)
    starts = range(cut, len(data) - seq_len, every)
    hits = sum(data[at : at + seq_len + 1] in data[:cut] for at in starts)
    assert (found.examined, found.found, bool(found.examples)) == (len(starts), hits, hits > 0)
    for each in found.examples:
        ours, theirs = (data[each[key] :][: each["length"]] for key in ("offset", "first_offset"))
        assert ours == theirs


def test_shares_are_cut_as_decimals_and_cover_the_file():
    cut = layout(parse_splits({"b": 0.7, "a": 0.1, "c": 0.2}), 1000)
    assert [tuple(each.values()) for each in cut] == [
        ("b", 0, 700),
        ("a", 700, 100),
        ("c", 800, 200),
    ]
