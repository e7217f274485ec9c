import hashlib
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bytewindows import Order

MANUAL = (Path(__file__).parents[2] / "docs" / "loader.md").read_text()
VECTORS = re.findall(r"^\| (\d+) \| (\d+) \| (\d+) \| ([\d, ]+) \|$", MANUAL, re.MULTILINE)
seeds = st.integers(0, 2**64 - 1)


def by_the_manual(*arguments):
    [code] = re.findall(r"```python\n(import hashlib.*?)```", MANUAL, re.DOTALL)
    exec(code, defined := {})
    return defined["window"](*arguments)


def test_the_order_is_frozen():
    """If this fails, users' runs no longer repeat. Fix the code, never the expected values."""
    assert len(VECTORS) == 5
    for size, seed, epoch, first in VECTORS:
        found = Order(int(size), int(seed), int(epoch)).take(range(5))
        assert ", ".join(map(str, found)) == first
    whole = Order(100_000, 42).take(range(100_000)).astype("<i8").tobytes()
    assert hashlib.sha256(whole).hexdigest()[:16] == "faac93f87139fbb4"


@given(st.integers(1, 2**62), seeds, seeds, st.data())
def test_the_manual_defines_the_same_order(size, seed, epoch, data):
    place = data.draw(st.integers(0, size - 1))
    assert Order(size, seed, epoch).take([place]) == by_the_manual(place, size, seed, epoch)


@settings(max_examples=60)
@given(st.integers(1, 70_000), seeds, seeds)
@example(1, 0, 0)
@example(256, 0, 0)
@example(257, 0, 0)
@example(65_537, 0, 0)
def test_the_order_is_a_permutation_at_any_size(size, seed, epoch):
    assert np.array_equal(np.sort(Order(size, seed, epoch).take(range(size))), np.arange(size))


@pytest.mark.parametrize("size", [40, 256])
def test_over_seeds_any_window_is_as_likely_at_a_place_and_after_another(size):
    draws = np.array([Order(size, seed).take([0, 1]) for seed in range(size * 12)])
    for values, kinds in ((draws[:, 0], size), ((draws[:, 1] - draws[:, 0]) % size - 1, size - 1)):
        expected = len(values) / kinds
        chi_squared = ((np.bincount(values, minlength=kinds) - expected) ** 2 / expected).sum()
        assert abs(chi_squared - kinds) < 4 * (2 * kinds) ** 0.5


def test_neighbouring_places_give_unrelated_windows():
    windows = Order(10**8, 7).take(range(200_000))
    for lag in (1, 2, 16, 8192):
        assert abs(np.corrcoef(windows[:-lag], windows[lag:])[0, 1]) < 0.01
    assert np.histogram(windows, 10, (0, 10**8))[0] == pytest.approx([20_000] * 10, rel=0.03)
