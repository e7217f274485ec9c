"""Which of a machine's CPUs share a core or a NUMA node, and which of them a job should get."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

SYSFS = Path("/sys/devices/system/cpu")


class Cpu(NamedTuple):
    """A logical CPU. Its core and NUMA node are names, which only tell groups apart."""

    number: int
    core: str
    numa_node: str


@cache
def own() -> list[Cpu]:
    """Describe the CPUs that this process may use."""
    return read(os.sched_getaffinity(0))


def read(numbers: Iterable[int], sysfs: Path = SYSFS) -> list[Cpu]:
    """Describe the CPUs. Where the kernel does not say, each is a core of one NUMA node."""
    found = []
    for number in sorted(numbers):
        folder, core, numa_node = sysfs / f"cpu{number}", str(number), ""
        with suppress(OSError):
            numa_node = next((each.name for each in folder.glob("node[0-9]*")), "")
            core = (folder / "topology/thread_siblings_list").read_text().strip()
        found.append(Cpu(number, core, numa_node))
    return found


def choose(layout: Sequence[Cpu], free: Container[int], count: int) -> list[int]:
    """Choose so many free CPUs on few NUMA nodes and few cores. Empty if too few are free."""
    cpus = [cpu for cpu in layout if cpu.number in free]
    if len(cpus) < count:
        return []
    return sorted(
        cpu.number
        for numa_node, on_node in _best_fit(cpus, "numa_node", count)
        for core, on_core in _best_fit(numa_node, "core", on_node)
        for cpu in core[:on_core]
    )


def _best_fit(cpus: list[Cpu], field: str, count: int) -> Iterator[tuple[list[Cpu], int]]:
    """Group the CPUs by the field, and yield groups with how many to take from each.

    The largest are taken whole until the rest fits in one. That is the smallest in which it fits,
    so that whole cores and NUMA nodes stay free.
    """
    by_name = defaultdict(list)
    for cpu in cpus:
        by_name[getattr(cpu, field)].append(cpu)
    groups = sorted(by_name.values(), key=len, reverse=True)
    while count > len(groups[0]):
        largest = groups.pop(0)
        yield largest, len(largest)
        count -= len(largest)
    yield min((group for group in groups if len(group) >= count), key=len), count
