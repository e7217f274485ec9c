"""The loader on wide tokens, headers, strides and many files."""

import hashlib
import io
import os
import pickle
import re
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bytewindows import BACKEND, Corpus, Loader, Order, Windows
from bytewindows.formats import TOKEN_TYPES
from bytewindows.loader import DTYPES
from tests.datasets.test_loader import needs_c
from tests.datasets.test_order import MANUAL

BACKENDS = sorted({"numpy", BACKEND})


def write_shards(folder, sizes, token_type="uint16", header=0, seed=0):
    """Returns the files and their tokens, which use the type's whole range."""
    rng, dtype = np.random.default_rng(seed), TOKEN_TYPES[token_type]
    shards = [np.frombuffer(rng.bytes(size * dtype.itemsize), dtype) for size in sizes]
    paths = [folder / f"shard-{n:05}.bin" for n in range(len(sizes))]
    for path, tokens in zip(paths, shards, strict=True):
        path.write_bytes(b"\xff" * header + tokens.tobytes())
    return paths, shards


def llmc_shard(tokens, magic=20240520, version=1):
    return struct.pack("<3i", magic, version, len(tokens)).ljust(1024, b"\0") + tokens.tobytes()


def starts_by_the_manual(*arguments):
    [code] = re.findall(r"```python\n(def starts.*?)```", MANUAL, re.DOTALL)
    exec(code, defined := {})
    return list(defined["starts"](*arguments))


@st.composite
def shapes(draw):
    """Some files fill whole pages, so that a read past an end would reach the next."""
    sizes = draw(
        st.lists(st.integers(0, 700) | st.sampled_from([1024, 4096]), min_size=1, max_size=7)
    )
    offset = draw(st.integers(0, sum(sizes) // 3))
    length = sum(sizes) - offset - draw(st.integers(0, sum(sizes) // 3))
    shape = offset, length, draw(st.integers(1, 150)), draw(st.sampled_from([1, 2, 7, 64, 151]))
    assume(starts_by_the_manual(sizes, *shape))
    return sizes, shape


@needs_c
@pytest.mark.parametrize("token_type", TOKEN_TYPES)
@settings(max_examples=60)
@given(shape=shapes(), header=st.sampled_from([0, 1, 6, 1024]), data=st.data())
def test_c_equals_numpy_equals_a_plain_read(tmp_path_factory, token_type, shape, header, data):
    sizes, (offset, _, seq_len, _) = shape
    paths, shards = write_shards(tmp_path_factory.mktemp("shards"), sizes, token_type, header)
    whole, starts = np.concatenate(shards), starts_by_the_manual(sizes, *shape[1])
    batch_size, seed = (
        data.draw(st.integers(1, min(len(starts), 40))),
        data.draw(st.integers(0, 99)),
    )
    with Corpus(paths, token_type, header) as corpus:
        split = corpus.split(*shape[1])
        assert (len(corpus), split.n_windows) == (sum(sizes), len(starts))
        for dtype in (name for name in DTYPES if np.can_cast(token_type, name)):
            fast = Loader(split, batch_size, seed=seed, dtype=dtype, backend="c")
            slow, shift = replace(fast, backend="numpy"), data.draw(st.integers(1, 9))
            padded = np.full(shift + 2 * batch_size * seq_len + 16, 7, dtype)
            out = padded[shift:-16].reshape(2, batch_size, seq_len)
            for step in {0, len(fast) // 2, len(fast) - 1}:
                places = step * batch_size + np.arange(batch_size)
                wanted = np.take(starts, Order(len(starts), seed).take(places))
                windows = whole[wanted[:, None] + np.arange(seq_len + 1)]
                assert np.array_equal(fast.positions(step), wanted - offset)
                assert np.array_equal(fast.windows(step), windows)
                for pair in (fast.batch(step, out=out), slow.batch(step)):
                    assert np.array_equal(pair, (windows[:, :-1], windows[:, 1:]))
            assert {*padded[:shift], *padded[-16:]} == {7}


@needs_c
def test_c_without_avx2_equals_numpy(tmp_path):
    paths, _ = write_shards(tmp_path, [900, 3, 2000], "uint32", header=3)
    code = f"""if True:
        import numpy as np
        from bytewindows import *
        for token_type, dtype in (("uint16", "int32"), ("uint16", "int64"), ("uint32", "int64")):
            split = Corpus({list(map(str, paths))}, token_type, 3).split(5, 2800, 201, 3)
            c, numpy = (Loader(split, 21, seed=1, dtype=dtype, backend=b) for b in ("c", "numpy"))
            assert np.array_equal(list(c), list(numpy))
    """
    environment = os.environ | {"BYTEWINDOWS_BACKEND": "plain-c"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.filterwarnings("ignore:the epoch is empty")
@settings(max_examples=60)
@given(shapes(), st.integers(1, 4), st.integers(1, 4), st.integers(0, 30))
def test_ranks_are_disjoint_and_a_resumed_run_equals_an_unbroken_one(
    tmp_path_factory, shape, before, after, steps
):
    paths, _ = write_shards(tmp_path_factory.mktemp("shards"), shape[0])
    split = Corpus(paths, "uint16").split(*shape[1])

    def run(ranks, start=0, steps=None):
        first = Loader(split, 12 // ranks, seed=3, world_size=ranks, start=start)
        steps, each = (
            min(len(first), steps or 10**9),
            [replace(first, rank=n) for n in range(ranks)],
        )
        taken = [at for step in range(steps) for rank in each for at in rank.positions(step)]
        return taken, first.start_after(steps)

    (unbroken, _), (begun, start) = run(1), run(before, steps=steps)
    assert begun + run(after, start)[0] == unbroken
    assert len(set(unbroken)) == split.n_windows // 12 * 12


def test_a_stride_of_the_length_makes_an_epoch_one_pass(tmp_path):
    np.arange(10_001, dtype="<u2").tofile(tmp_path / "ramp")
    loader = Loader(
        Corpus(tmp_path / "ramp", "uint16").split(0, 10_001, 100, stride=100), 10, seed=0
    )
    assert sorted(np.ravel([targets for _, targets in loader])) == list(range(1, 10_001))


def test_the_new_orders_are_frozen():
    """If this fails, users' runs no longer repeat. Fix the code, never the expected values."""
    rows = re.findall(
        r"^\| ([\d +]+) \| (\d+) \| (\d+) \| (\d+) \| (\d+) \| ([\d, ]+) \|$", MANUAL, re.M
    )
    assert len(rows) == 3
    for sizes, *numbers, first in rows:
        windows = Windows(list(map(int, sizes.split("+"))), *map(int, numbers))
        found = windows.positions(Order(windows.count, 42).take(range(5))) - int(numbers[0])
        assert ", ".join(map(str, found)) == first
    windows = Windows([n * 37 % 1000 for n in range(500)], 1234, 200_000, 64, 5)
    whole = windows.positions(Order(windows.count, 42).take(range(windows.count)))
    assert hashlib.sha256(whole.astype("<i8").tobytes()).hexdigest()[:16] == "da4c1c972000936b"


@pytest.mark.parametrize("backend", BACKENDS)
def test_thousands_of_shards_need_few_open_files_and_are_all_unmapped(tmp_path, backend):
    paths, shards = write_shards(tmp_path, [40] * 3000)
    open_before = len(list(Path("/proc/self/fd").iterdir()))
    with Corpus(paths, "uint16") as corpus:
        loader = Loader(corpus.split(0, len(corpus), 39), 3000, seed=0, backend=backend)
        assert sorted(loader.batch(0)[0].tolist()) == sorted(each[:-1].tolist() for each in shards)
        assert len(list(Path("/proc/self/fd").iterdir())) <= open_before + 1
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_a_pickle_keeps_the_format_and_names_a_shard_that_has_changed(tmp_path):
    paths, _ = write_shards(tmp_path, [99, 99], header=5)
    loader = Loader(Corpus(paths, np.uint16, 5).split(3, 190, 8, 4), 4, seed=0)
    pickled = pickle.dumps(loader)
    assert np.array_equal(list(pickle.loads(pickled)), list(loader))
    os.utime(paths[1], (0, 0))
    with pytest.raises(ValueError, match=r"shard-00001\.bin has changed"):
        pickle.loads(pickled)


def test_npy_files_and_llmc_shards_are_opened_by_their_own_headers(tmp_path):
    tokens = np.arange(70_000, 70_300, dtype="<u4")
    np.save(tmp_path / "a.npy", tokens[:100])
    with (tmp_path / "b.npy").open("wb") as file:
        np.lib.format.write_array(file, tokens[100:], version=(2, 0))
    (tmp_path / "llama.bin").write_bytes(llmc_shard(tokens, 20240801, 7))
    (tmp_path / "gpt2.bin").write_bytes(llmc_shard(tokens.astype("<u2")))

    def read(corpus, offset):
        return Loader(corpus.split(offset, 4, 3), 1, seed=0, dtype="int64").batch(0)[0].tolist()

    from_npy = Corpus.from_npy([tmp_path / "a.npy", tmp_path / "b.npy"])
    for corpus in (from_npy, Corpus.from_llmc(tmp_path / "llama.bin")):
        assert (len(corpus), read(corpus, 100)) == (300, [[70_100, 70_101, 70_102]])
    assert read(Corpus.from_headers(tmp_path / "gpt2.bin"), 0) == [[4464, 4465, 4466]]
    with pytest.raises(ValueError, match=r"has uint16 tokens, and .*llama\.bin uint32"):
        Corpus.from_llmc([tmp_path / "gpt2.bin", tmp_path / "llama.bin"])
    with pytest.raises(ValueError, match="is not an llm"):
        Corpus.from_llmc(tmp_path / "a.npy")
    with pytest.warns(UserWarning, match="header is read as tokens"):
        Corpus(tmp_path / "gpt2.bin", "uint16")


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (saved(np.zeros(9, "<u2"))[:-2], "has 8 tokens, and its header says 9"),
        (saved(np.zeros(9, "<u2"))[:20], "cannot be used"),
        (saved(np.zeros(9, "<u2")).replace(b"}", b" "), "cannot be used"),
        (saved(np.zeros((3, 3), "<u2")), "save it flat"),
        (saved(np.zeros(9, "int64")), "it holds int64"),
        (saved(np.zeros(9, ">u2")), "it holds >u2"),
        (llmc_shard(np.zeros(9, "<u2"))[:-1], "no whole number of uint16 tokens"),
        (llmc_shard(np.zeros(9, "<u2"))[:6], "cannot be used"),
        (llmc_shard(np.zeros(9, "<u2"), version=2), "its version is 2"),
        (b"plain text", "is not a .npy file or an llm.c shard"),
    ],
    ids=range(10),
)
def test_a_file_that_belies_its_header_is_refused(tmp_path, content, cause):
    (tmp_path / "shard").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        Corpus.from_headers(tmp_path / "shard")


def test_what_cannot_be_read_as_asked_is_named(tmp_path):
    paths, _ = write_shards(tmp_path, [10, 11])

    def loader(token_type, seq_len=4, **options):
        corpus = Corpus(path_or_paths=paths[: 1 + (token_type == "uint16")], token_type=token_type)
        return Loader(corpus.split(0, len(corpus), seq_len), 1, seed=0, **options)

    for call, cause in (
        (lambda: Corpus(paths, "uint32"), r"00001\.bin has 22 bytes, which is no whole number"),
        (lambda: Corpus(paths, "uint16", 1), "19 bytes after its header"),
        (lambda: Corpus(paths, "uint16", 22), "fewer than its header"),
        (lambda: Corpus(paths, header=-1), "at least 0"),
        (lambda: Corpus(paths, header=[0]), "1 headers for 2 files"),
        (lambda: Corpus(paths, "int16"), "one of uint8, uint16, uint32"),
        (lambda: Corpus([]), "no file"),
        (lambda: Corpus(set(paths)), "a set's order"),
        (lambda: Corpus(paths).split(0, 9, 2, stride=0), "stride must be at least 1"),
        (lambda: loader("uint16", dtype="uint8"), "uint8 is too narrow for uint16 tokens"),
        (lambda: loader("uint32"), "int32 is too narrow for uint32 tokens; give int64"),
        (lambda: loader("uint16", seq_len=11), "needs 12 tokens, and the split has 11 in any one"),
    ):
        with pytest.raises((TypeError, ValueError), match=cause):
            call()
