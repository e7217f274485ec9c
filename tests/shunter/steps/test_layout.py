import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.errors import ShunterError
from shunter.steps import layout
from shunter.steps.layout import Free, StepSize
from shunter.steps.printing import Printer


@given(
    cpus=st.lists(st.integers(0, 6), min_size=1, max_size=5),
    nodes=st.integers(1, 5),
    more_tasks=st.integers(0, 12),
    per_task=st.integers(1, 3),
    is_cyclic=st.booleans(),
)
def test_a_step_that_can_fit_does_and_has_each_rank_once(
    cpus, nodes, more_tasks, per_task, is_cyclic
):
    size = StepSize(nodes, nodes + more_tasks, cpus_per_task=per_task, is_cyclic=is_cyclic)
    free = {f"n{n}": Free(count, []) for n, count in enumerate(cpus)}
    best = sorted(count // per_task for count in cpus)[-nodes:]
    if len(best) < nodes or not all(best) or sum(best) < size.tasks:
        with pytest.raises(ShunterError):
            layout.place(size, free, 0)
        return
    parts = layout.place(size, free, 0)
    assert sorted(rank for part in parts for rank in part.ranks) == list(range(size.tasks))
    assert [0 < part.cpus <= free[part.node].cpus for part in parts] == [True] * nodes


def test_tasks_are_bound_to_the_gpus_that_are_free():
    size = StepSize(1, 2, gpus_per_task=1)
    [part] = layout.place(size, {"a": Free(8, [0]), "b": Free(8, [1, 3])}, 4)
    assert (part.node, size.gpus_of(part, 0), size.gpus_of(part, 1)) == ("b", [1], [3])


def test_lines_of_two_tasks_do_not_mix(tmp_path):
    with (file := tmp_path / "out").open("wb") as out:
        printer = Printer(lambda rank: out.fileno(), label_width=2)
        for rank, data in ((0, b"half "), (11, b"one\ntw"), (0, b"line\n\n"), (11, b"o")):
            printer.write(rank, data)
        printer.flush(11)
    assert file.read_text() == "11: one\n 0: half line\n 0: \n11: two\n"
