import pytest

from benchmarks.comparison import pair_up
from benchmarks.figure import Figure


@pytest.mark.parametrize(
    ("old", "new", "higher_is_better", "is_slower"),
    [
        (100, 109, False, False),
        (100, 111, False, True),
        (100, 200, True, False),
        (100, 89, True, True),
        (0, 0, False, False),
        (0, 1, False, True),
    ],
)
def test_a_figure_is_slower_when_over_a_tenth_worse(old, new, higher_is_better, is_slower):
    [pair] = pair_up([[Figure("x", old)]], [[Figure("x", new, higher_is_better=higher_is_better)]])
    assert (pair.is_slower, "SLOWER" in str(pair)) == (is_slower, is_slower)


def test_medians_are_paired_by_name_and_then_by_order():
    old = [[Figure("twice", n), Figure("dropped", 5), Figure("twice", 10 * n)] for n in (1, 9, 2)]
    new = [[Figure("added", 7), Figure("twice", 3), Figure("twice", 30)]]
    assert [
        (pair.figure.name, pair.old, pair.new, pair.slowdown) for pair in pair_up(old, new)
    ] == [
        ("added", None, 7, None),
        ("twice", 2, 3, 1.5),
        ("twice", 20, 30, 1.5),
        ("dropped", 5, None, None),
    ]
