"""What a cycle knows of one pool. Times are seconds since the epoch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Standing(StrEnum):
    """What a submitter has to show to a node, which decides whose account their job may use."""

    SUPERUSER = "superuser"
    MAPPED = "mapped"
    UNMAPPED = "unmapped"


class Request(NamedTuple):
    """A job's shape. CPUs, memory and GPUs are per node; no memory means none reserved."""

    nodes: int = 1
    cpus: int = 1
    memory_mb: int = 0
    gpus: int = 0
    standing: Standing = Standing.SUPERUSER


class Job(NamedTuple):
    id: int
    request: Request = Request()
    priority: int = 0
    submitted_at: float | None = None
    held: bool = False
    owner: str = ""
    name: str = ""
    time_limit_s: int | None = None
    dataset: str = ""


class Node(NamedTuple):
    name: str
    cpus: int
    memory_mb: int = 0
    gpus: int = 0
    live: bool = True
    drained: bool = False
    admits: frozenset[Standing] = frozenset(Standing)

    @property
    def available(self) -> bool:
        return self.live and not self.drained

    def suits(self, request: Request) -> bool:
        """Whether the node could take its part of the request if nothing else ran on it."""
        return (
            self.cpus >= request.cpus
            and self.memory_mb >= request.memory_mb
            and self.gpus >= request.gpus
            and request.standing in self.admits
        )


class Placement(NamedTuple):
    """A job's place on one node. GPUs are numbered from 0 on each node."""

    node: str
    gpus: tuple[int, ...] = ()


class Running(NamedTuple):
    job: Job
    placements: Sequence[Placement]
    started_at: float | None = None


class Pool(NamedTuple):
    name: str
    aging_step_s: int = 86_400
    aging_cap: int = 14


@dataclass(frozen=True, slots=True)
class Snapshot:
    now: float
    pool: Pool
    nodes: Sequence[Node] = ()
    running: Sequence[Running] = ()
    queue: Sequence[Job] = ()
    """In submission order."""
    dataset_problems: Mapping[str, str] = field(default_factory=dict)
    """What is wrong with each dataset that a queued job names and cannot use."""
