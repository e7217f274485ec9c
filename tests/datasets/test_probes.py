import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bytewindows import Loader
from datasets.probes import checks, overlap
from datasets.probes.shards import FileStamp, Shards
from datasets.splits import DEFAULT_SHARES, layout, parse_splits
from tests.datasets.test_tokens import starts_by_the_manual

NOISE = random.Random(0).randbytes(100_000)


def shards_of(folder, *contents, token_type="uint8"):
    for number, data in enumerate(contents):
        (folder / str(number)).write_bytes(data)
    files = [folder / str(number) for number in range(len(contents))]
    rows = [(file.name, str(file), 0, *FileStamp.of(file.stat())) for file in files]
    return Shards(rows, token_type)


def run_check(folder, data=NOISE, seq_len=64, max_overlap=0.01, *, wide=False, **options):
    """With `wide`, the same bytes are uint16 tokens in three files."""
    parts = (data[:30_000], data[30_000:92_000], data[92_000:]) if wide else [data]
    shards = shards_of(folder, *parts, token_type="uint16" if wide else "uint8")
    splits = layout(parse_splits(DEFAULT_SHARES), shards)
    return checks.check(shards, splits, seq_len, max_overlap, lambda _: None, **options)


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
        return found + (found == self.split.length - self.split.seq_len - 1)


class CrossesFiles(Loader):
    def positions(self, step):
        found, split = super().positions(step), self.split
        return found + (found + split.offset + split.seq_len + 1 == split.corpus.sizes[0])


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
@pytest.mark.parametrize("wide", [False, True])
def test_each_check_fails_on_its_planted_fault(tmp_path, faulty, code, wide):
    assert code in failed(run_check(tmp_path, loader_type=faulty, wide=wide))


def test_a_window_that_crosses_a_shards_end_is_found(tmp_path):
    assert failed(run_check(tmp_path, wide=True)) == set()
    result = run_check(tmp_path, loader_type=CrossesFiles, wide=True)
    [evidence] = (each["evidence"] for each in result["checks"] if not each["passed"])
    assert evidence == "the window at token 14,936 of 0 crosses that shard's end"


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
    assert result["checks"][-2]["sampled"]
    assert "of 988 evenly spaced windows" in result["checks"][-2]["evidence"]


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.sampled_from(b"\0\1\x80"), max_size=70).map(bytes), max_size=4),
    *(st.integers(1, 9), st.integers(1, 40), st.integers(1, 200), st.sampled_from(["u1", "<u4"])),
)
def test_overlap_equals_a_plain_search(tmp_path_factory, files, seq_len, chunk, max_windows, dtype):
    files = [b"\0\1" * 12, *files, b"\1\1\0" * 8]
    data, wide = b"".join(files), (np.array(list(each), dtype).tobytes() for each in files)
    shards = shards_of(tmp_path_factory.getbasetemp(), *wide, token_type=np.dtype(dtype).name)
    first, later = layout([("a", 0.5), ("b", 0.5)], shards)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(overlap, "CHUNK", chunk)
        patch.setattr(overlap, "MAX_WINDOWS", max_windows)
        found = overlap.overlap(shards, first, later, seq_len, lambda _: None)
    theirs, ours = (
        [
            data[at : at + seq_len + 1]
            for at in starts_by_the_manual(map(len, files), *ends, seq_len, 1)
        ]
        for ends in ((each["offset"], each["length"]) for each in (first, later))
    )
    ours = ours[:: -(-len(ours) // max_windows)]
    hits = sum(window in theirs for window in ours)
    assert (found.examined, found.found, bool(found.examples)) == (len(ours), hits, hits > 0)
    for each in found.examples:
        ours, theirs = (data[each[key] :][: each["length"]] for key in ("offset", "first_offset"))
        assert ours == theirs


def test_shares_are_cut_as_decimals_and_cover_the_file(tmp_path):
    cut = layout(parse_splits({"b": 0.7, "a": 0.1, "c": 0.2}), shards_of(tmp_path, bytes(1000)))
    assert [tuple(each.values()) for each in cut] == [
        ("b", 0, 700),
        ("a", 700, 100),
        ("c", 800, 200),
    ]
