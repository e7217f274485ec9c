"""Which CPUs a job gets, on made-up machines."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from shunter.node import cpu_layout, cpu_locks
from shunter.node.cpu_layout import Cpu


@pytest.fixture
def layout(tmp_path):
    """Two NUMA nodes of four cores. As on most machines, CPUs N and N + 8 share a core."""
    for number in range(16):
        folder, core = tmp_path / f"cpu{number}", number % 8
        (folder / f"node{core // 4}").mkdir(parents=True)
        (folder / "topology").mkdir()
        (folder / "topology/thread_siblings_list").write_text(f"{core},{core + 8}\n")
    return cpu_layout.read(range(16), tmp_path)


@pytest.mark.parametrize(
    ("held", "count", "chosen"),
    [
        pytest.param([], 4, [0, 1, 8, 9], id="whole cores on one NUMA node"),
        pytest.param([2], 1, [10], id="one CPU fills a split core"),
        pytest.param([0], 2, [1, 9], id="two CPUs pass a split core by"),
        pytest.param([2], 3, [0, 8, 10], id="an odd CPU fills a split core"),
        pytest.param([4, 12], 2, [5, 13], id="a whole NUMA node stays free"),
        pytest.param([0, 8], 8, [4, 5, 6, 7, 12, 13, 14, 15], id="the NUMA node where it fits"),
        pytest.param([0, 8], 10, [1, 4, 5, 6, 7, 9, 12, 13, 14, 15], id="too large for either"),
        pytest.param(range(8), 2, [8, 9], id="only split cores are left"),
        pytest.param(range(15), 2, [], id="too few are free"),
    ],
)
def test_the_choice(layout, held, count, chosen):
    assert cpu_layout.choose(layout, set(range(16)) - set(held), count) == chosen


def test_cpus_that_the_kernel_does_not_describe_are_cores_of_one_numa_node(tmp_path):
    assert cpu_layout.read({3, 1}, tmp_path) == [Cpu(1, "1", ""), Cpu(3, "3", "")]


def test_supervisors_that_start_together_share_out_the_machine(layout, tmp_path):
    def reserve(count):
        return held.enter_context(cpu_locks.reserved(str(tmp_path), layout, count))

    for _ in range(20):
        with ExitStack() as held, ThreadPoolExecutor(8) as pool:
            shares = list(pool.map(reserve, [1, 2, 3, 1, 4, 2, 1, 2]))
            assert sorted(cpu for share in shares for cpu in share) == list(range(16))
            assert reserve(1) == []
