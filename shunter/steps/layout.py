"""Chooses a step's nodes among the job's, and the ranks and GPUs that each gets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from shunter.errors import ShunterError
from shunter.node.steps import MAX_TASKS


class NoLayout(ShunterError):
    """The step does not fit. Its message is the one that Slurm has for the cause."""


class Free(NamedTuple):
    cpus: int
    gpus: list[int]


class Part(NamedTuple):
    """A step's share of one node."""

    node: str
    ranks: list[int]
    cpus: int
    gpus: list[int]


@dataclass(frozen=True)
class StepSize:
    nodes: int
    tasks: int
    tasks_per_node: int | None = None
    cpus_per_task: int = 1
    """0 lets any number of tasks share a node."""
    gpus_per_task: int = 0
    tasks_per_gpu: int = 0
    gpus: int | None = None
    """On all nodes together. Without this or `gpus_per_task`, it takes all that the job has."""
    included: Sequence[str] = ()
    excluded: Sequence[str] = ()
    is_cyclic: bool = False

    def gpus_of(self, part: Part, local: int) -> list[int]:
        """Return those of a part's GPUs that one of its tasks is bound to."""
        if each := self.gpus_per_task:
            return part.gpus[local * each : (local + 1) * each]
        if self.tasks_per_gpu and part.gpus:
            return [part.gpus[local // self.tasks_per_gpu % len(part.gpus)]]
        return part.gpus


def place(size: StepSize, free: Mapping[str, Free], gpus_per_node: int) -> list[Part]:
    """Lay the step out on what is free, in the order of the job's nodes. Raises NoLayout."""
    eligible = [node for node in free if node not in size.excluded]
    if size.nodes > len(free):
        raise ShunterError(f"Only allocated {len(free)} nodes asked for {size.nodes}")
    if set(size.included) - set(eligible) or not len(size.included) <= size.nodes <= len(eligible):
        raise NoLayout("Requested node configuration is not available")
    if size.gpus is not None:
        gpus = math.ceil(size.gpus / size.nodes)
    else:
        gpus = 0 if size.gpus_per_task else gpus_per_node
    if max(gpus, size.gpus_per_task * math.ceil(size.tasks / size.nodes)) > gpus_per_node:
        raise NoLayout("Invalid generic resource (gres) specification")

    slots = {node: _slots(size, free[node]) * (len(free[node].gpus) >= gpus) for node in eligible}
    even_share = math.ceil(size.tasks / size.nodes)
    best = sorted(eligible, key=lambda n: (n not in size.included, -min(slots[n], even_share)))
    chosen = [node for node in eligible if node in set(best[: size.nodes])]
    limits = [slots[node] for node in chosen]
    if not all(limits) or sum(limits) < size.tasks:
        raise NoLayout("More processors requested than permitted")
    return [
        Part(
            node,
            ranks,
            len(ranks) * size.cpus_per_task,
            free[node].gpus[: size.gpus_per_task * len(ranks) or gpus],
        )
        for node, ranks in zip(chosen, _ranks(size, limits), strict=True)
    ]


def _slots(size: StepSize, free: Free) -> int:
    """Count the tasks that a node has room for."""
    by_cpus = free.cpus // size.cpus_per_task if size.cpus_per_task else MAX_TASKS
    by_gpus = len(free.gpus) // size.gpus_per_task if size.gpus_per_task else MAX_TASKS
    return min(by_cpus, by_gpus, size.tasks_per_node or MAX_TASKS, MAX_TASKS)


def _ranks(size: StepSize, limits: Sequence[int]) -> list[list[int]]:
    """Deal the tasks out in turn. Unless that is the order wanted, number them node by node."""
    turns = (n for turn in range(max(limits)) for n, limit in enumerate(limits) if turn < limit)
    dealt: list[list[int]] = [[] for _ in limits]
    for rank, node in zip(range(size.tasks), turns, strict=False):
        dealt[node].append(rank)
    if size.is_cyclic:
        return dealt
    ends = accumulate(map(len, dealt))
    return [list(range(end - len(each), end)) for each, end in zip(dealt, ends, strict=True)]
