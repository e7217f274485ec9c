import mmap
import multiprocessing
import operator
import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bytewindows import BACKEND, VOCAB_SIZE, Corpus, Loader, Order

needs_c = pytest.mark.skipif(
    BACKEND != "c" and os.environ.get("CI") != "true", reason="the C kernel is not built"
)
NOISE = random.Random(0).randbytes(mmap.PAGESIZE * 8)


@pytest.fixture(params=["numpy", pytest.param("c", marks=needs_c)])
def load(request):
    return partial(Loader, seed=42, backend=request.param)


@pytest.fixture
def corpus_of(tmp_path):
    def make(data):
        (tmp_path / "corpus").write_bytes(data)
        return Corpus(tmp_path / "corpus")

    return make


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    (file := tmp_path_factory.mktemp("noise") / "corpus").write_bytes(NOISE)
    return Corpus(file)


def ramp(size):
    return bytes(n % 256 for n in range(size))


def test_fifty_steps_on_a_ramp_match_their_positions(load, corpus_of):
    loader = load(corpus_of(ramp(100_000)).split(0, 100_000, 128), 16)
    for step in range(50):
        inputs, targets = loader.batch(step)
        wanted = loader.positions(step)[:, None] + np.arange(128)
        assert (inputs.dtype, inputs.shape) == (np.int32, (16, 128))
        assert np.array_equal(inputs, wanted % 256)
        assert np.array_equal(targets, (wanted + 1) % 256)


def test_every_id_appears(load, corpus_of):
    loader = load(corpus_of(ramp(70_000)).split(0, 70_000, 256), 8)
    assert np.unique([loader.batch(step) for step in range(40)]).tolist() == list(range(VOCAB_SIZE))


@pytest.mark.parametrize("change", [{}, {"seed": 43}, {"epoch": 1}, {"rank": 1}])
def test_only_equal_arguments_give_equal_batches(load, corpus_of, change):
    one = load(corpus_of(ramp(100_000)).split(0, 100_000, 128), 8, world_size=2)
    other = replace(one, **change)
    differing = sum(not np.array_equal(one.batch(step), other.batch(step)) for step in range(30))
    assert differing >= 29 if change else differing == 0


def test_no_read_leaves_its_split(load, corpus_of):
    corpus = corpus_of(b"A" * 18_000 + b"B" * 6000 + b"C" * 6000)
    for letter, offset, length in (("A", 0, 18_000), ("B", 18_000, 6000), ("C", 24_000, 6000)):
        loader = load(corpus.split(offset, length, 128), 4)
        assert len(loader) > 200
        assert np.unique(list(loader)).tolist() == [ord(letter)]


def check_enwik8(path, load):
    with Corpus(path) as corpus, Path(path).open("rb") as file:
        for name, offset, length in (("train", 0, 90), ("val", 90, 5), ("test", 95, 5)):
            split = corpus.enwik8(name, seq_len=512)
            assert (split.offset, split.n_windows) == (offset * 10**6, length * 10**6 - 512)
            loader = load(split, 16, dtype="uint8")
            last = len(loader) - 1
            for at, inputs, targets in zip(
                loader.positions(last), *loader.batch(last), strict=True
            ):
                window = os.pread(file.fileno(), 513, split.offset + at)
                assert (inputs.tobytes(), targets.tobytes()) == (window[:-1], window[1:])


def test_the_enwik8_preset_reads_a_file_of_that_size_and_no_other(load, tmp_path):
    (tmp_path / "made").write_bytes((NOISE[:32_749] * 3054)[: 10**8])
    check_enwik8(tmp_path / "made", load)
    os.truncate(tmp_path / "made", 10**8 - 1)
    with pytest.raises(ValueError, match="has 99,999,999"):
        Corpus(tmp_path / "made").enwik8("train", seq_len=512)
    (tmp_path / "made").unlink()


@pytest.mark.skipif("ENWIK8" not in os.environ, reason="ENWIK8 does not name the real file")
def test_the_enwik8_preset_reads_the_real_file(load):
    check_enwik8(os.environ["ENWIK8"], load)


def test_a_corpus_is_read_past_4_gib(load, tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(9 << 30)
        loader = load(Corpus(file.name).split(1, (9 << 30) - 1, 32), 16, start=2**32)
        positions = loader.positions(2**27)
        for n, position in enumerate(positions):
            os.pwrite(file.fileno(), bytes([n + 1]) * 33, 1 + position)
    assert positions.max() > 2**32
    assert np.array_equal(loader.batch(2**27)[1], np.arange(1, 17).repeat(32).reshape(16, 32))


@needs_c
@settings(max_examples=300)
@given(st.data(), st.sampled_from(["uint8", "int32", "int64"]), st.integers(0, 2**64 - 1))
def test_c_equals_numpy_and_writes_nothing_beyond_out(noise, data, dtype, seed):
    def draw(low, high):
        return data.draw(st.integers(low, high))

    seq_len, batch_size, world_size = draw(1, 300), draw(1, 40), draw(1, 3)
    length = seq_len + batch_size * world_size + (spare := draw(0, 3000))
    split = noise.split(len(NOISE) - length, length, seq_len)
    place = {"world_size": world_size, "rank": draw(0, world_size - 1), "start": draw(0, spare)}
    fast = Loader(split, batch_size, seed=seed, epoch=draw(0, 9), dtype=dtype, backend="c", **place)
    slow, shift = replace(fast, backend="numpy"), draw(1, 17)
    padded = np.full(shift + 2 * batch_size * seq_len + 16, 7, dtype)
    out, first = padded[shift:-16].reshape(2, batch_size, seq_len), draw(0, len(fast) - 1)
    for step in (first, min(first + 1, len(fast) - 1), len(fast) - 1, 0):
        assert np.array_equal(fast.batch(step, out=out), slow.batch(step))
    assert {*padded[:shift], *padded[-16:]} == {7}


@needs_c
def test_c_without_avx2_equals_numpy(noise):
    code = f"""if True:
        import numpy as np
        from bytewindows import *
        split = Corpus({str(noise.path)!r}).split(3, 30_000, 201)
        for dtype in ("uint8", "int32", "int64"):
            c, numpy = (Loader(split, 21, seed=1, dtype=dtype, backend=b) for b in ("c", "numpy"))
            assert np.array_equal(list(c), list(numpy))
    """
    environment = os.environ | {"BYTEWINDOWS_BACKEND": "plain-c"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_rows_are_numbered_as_the_manual_says(load, noise):
    loader = load(noise.split(9, 5000, 10), 4, epoch=3, rank=2, world_size=3, start=11)
    places = 11 + (7 * 3 + 2) * 4 + np.arange(4)
    assert np.array_equal(loader.positions(7), Order(4990, 42, 3).take(places))


def test_an_epoch_has_whole_steps_and_no_window_twice(load, noise):
    ranks = [load(noise.split(0, 110, 10), 8, rank=rank, world_size=4) for rank in range(4)]
    assert [len(list(each)) for each in ranks] == [len(each) for each in ranks] == [3] * 4
    assert len(np.unique([each.positions(step) for each in ranks for step in range(3)])) == 96
    out = np.empty((2, 8, 10), np.int32)
    ranks[0].batch(0, out=out)
    for step in (3, -1, 2**70):
        for call in (ranks[0].batch, ranks[0].positions, partial(ranks[0].batch, out=out)):
            with pytest.raises(IndexError, match="the epoch has 3"):
                call(step)


def test_resuming_on_fewer_ranks_goes_on_with_the_same_windows(load, noise):
    def windows(world_size, steps=None, start=0):
        first = load(noise.split(0, 1034, 10), 8, world_size=world_size, start=start)
        ranks = [replace(first, rank=rank) for rank in range(world_size)]
        taken = [each.batch(step)[0] for step in range(steps or len(first)) for each in ranks]
        return np.concatenate(taken), first.start_after(steps or len(first))

    before, start = windows(4, steps=5)
    after, end = windows(2, start=start)
    assert (start, end) == (160, 1024)
    assert np.array_equal(np.concatenate([before, after]), windows(4)[0])
    assert len(np.unique(np.concatenate([before, after]), axis=0)) == 1024


def test_a_batch_is_new_unless_out_is_given(load, noise):
    loader, out = load(noise.split(0, 999, 10), 4), np.empty((2, 4, 10), np.int32)
    kept = loader.batch(0)
    copy = np.array(kept)
    for step in (1, np.int64(2), 3):
        inputs, targets = loader.batch(step, out)
        assert np.array_equal(out, loader.batch(step))
    assert (np.shares_memory(inputs, out[0]), np.shares_memory(targets, out[1])) == (True, True)
    loader.positions(0)[:] = 0
    assert np.array_equal(kept, copy) & np.array_equal(loader[0], copy)


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ([[0]], "a NumPy array"),
        (np.empty((2, 4, 9), np.int32), r"\(2, 4, 10\) and int32, not \(2, 4, 9\)"),
        (np.empty((2, 4, 10), np.int64), "and int64"),
        (np.empty((2, 4, 10), ">i4"), "and >i4"),
        (np.empty((2, 4, 20), np.int32)[..., ::2], "contiguous"),
        (np.frombuffer(bytes(320), np.int32).reshape(2, 4, 10), "writable"),
        (np.frombuffer(bytearray(321), np.int32, offset=1).reshape(2, 4, 10), "aligned"),
    ],
    ids=range(7),
)
def test_a_wrong_out_is_refused(load, noise, out, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        load(noise.split(0, 999, 10), 4).batch(0, out=out)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"batch_size": 4.0}, "batch_size must be a whole number"),
        ({"seed": None}, "seed must be a whole number"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"epoch": 2**64}, "epoch must be at most"),
        ({"rank": 1}, "rank must be at most 0"),
        ({"world_size": True}, "world_size must be a whole number"),
        ({"start": 990}, "start must be at most 989"),
        ({"dtype": "float32"}, "dtype must be one of uint8, int32, int64"),
        ({"dtype": "word"}, "dtype must be one of"),
        ({"backend": "cuda"}, "not available"),
    ],
)
def test_a_bad_argument_is_named(load, noise, wrong, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        load(noise.split(0, 999, 10), **{"batch_size": 4} | wrong)


def test_an_out_that_has_changed_since_the_last_batch_is_checked_again(load, noise):
    loader, out = load(noise.split(0, 999, 10), 4), np.empty((2, 4, 10), np.int32)
    loader.batch(0, out=out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="writable"):
        loader.batch(1, out=out)
    out.flags.writeable = True
    out.resize(10**6, refcheck=False)
    with pytest.raises(ValueError, match="shape"):
        loader.batch(1, out=out)


def test_the_seed_must_be_given_and_a_loader_cannot_be_changed(noise):
    with pytest.raises(TypeError, match="seed"):
        Loader(noise.split(0, 999, 10), 4)
    with pytest.raises(FrozenInstanceError):
        Loader(noise.split(0, 999, 10), 4, seed=0).epoch = 1


def test_a_split_too_small_for_one_step_gives_a_warning(load, noise):
    with pytest.warns(UserWarning, match="the epoch is empty"):
        assert list(load(noise.split(0, 12, 10), 4)) == []


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ((-1, 9, 2), "offset"),
        ((1, len(NOISE), 2), "ends at"),
        ((0, 9, 9), "needs 10"),
        ((0, 9, 0), "seq"),
    ],
)
def test_a_bad_split_is_refused(noise, split, cause):
    with pytest.raises(ValueError, match=cause):
        noise.split(*split)


def test_what_is_not_a_file_with_bytes_is_refused(corpus_of, tmp_path):
    with pytest.raises(ValueError, match="is empty"):
        corpus_of(b"")
    os.mkfifo(tmp_path / "fifo")
    for path in (tmp_path, tmp_path / "fifo"):
        with pytest.raises(ValueError, match="not a regular file"):
            Corpus(path)


def test_use_after_close_is_an_error_and_batches_outlive_it(load, corpus_of):
    with corpus_of(NOISE) as corpus:
        loader, out = load(corpus.split(0, 999, 10), 4), np.empty((2, 4, 10), np.int32)
        inputs, _ = loader.batch(0, out=out)
    assert str(corpus.path) not in Path("/proc/self/maps").read_text()
    assert inputs.sum() > 0
    calls = (
        partial(loader.batch, 0, out=out),
        partial(loader.batch, 0),
        partial(pickle.dumps, loader),
    )
    for call in (*calls, partial(corpus.split, 0, 9, 1), partial(loader.positions, 0)):
        with pytest.raises(ValueError, match="is closed"):
            call()


def test_threads_share_a_loader_even_while_it_is_closed(load, corpus_of):
    corpus = corpus_of(NOISE)
    loader = load(corpus.split(0, len(NOISE), 1024), 64, dtype="int64")
    wanted = [np.array(loader.batch(step)) for step in range(8)]

    def work(step):
        out = np.empty((2, 64, 1024), np.int64)
        try:
            for turn in range(100_000):
                assert np.array_equal(loader.batch(step, out=out), wanted[step])
                if (step, turn) == (0, 30):
                    corpus.close()
        except ValueError as error:
            return "closed" in str(error)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_a_loader_is_pickled_into_a_worker_without_its_bytes(load, corpus_of):
    loader = load(corpus_of(NOISE).split(5, 999, 10), 4, epoch=2, dtype=np.int64)
    pickled = pickle.dumps(loader)
    assert len(pickled) < 1000
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(pool.apply(operator.getitem, (loader, 7)), loader.batch(7))
    loader.split.corpus.close()
    corpus_of(NOISE[:-1])
    with pytest.raises(ValueError, match="has changed since"):
        pickle.loads(pickled)
