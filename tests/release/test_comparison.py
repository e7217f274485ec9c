import pytest

from tests.release.comparison import REQUIRED, losses


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}], "d": 3}, []),
        ({"a": [{"b": None}]}, {"a": [{}]}, [" > a[0] > b is gone"]),
        ({"a": 0.1 + 0.2, "b": 0.3}, {"a": 0.3, "b": 0.3001}, [" > b was 0.3, and is 0.3001"]),
        ({"a": 1}, {"a": "1"}, [" > a was 1, and is '1'"]),
        ({"a": [1, 2]}, {"a": [1]}, [" > a was [1, 2], and is [1]"]),
        ({REQUIRED: ["a", "b"]}, {REQUIRED: ["b", "c"]}, [" > (required) now has c"]),
    ],
)
def test_additions_pass_while_removals_changes_and_new_demands_are_named(old, new, lost):
    assert losses(old, new) == lost
