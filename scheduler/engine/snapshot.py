"""What a cycle knows of one pool. Times are seconds since the epoch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from scheduler.engine.switches import Switches

NEVER = math.inf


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
    labels: tuple[str, ...] = ()


class After(NamedTuple):
    """The jobs that a job waits for, and how each must end: `success`, `failure` or `any`."""

    jobs: tuple[int, ...]
    outcome: str = "success"


class Job(NamedTuple):
    id: int
    request: Request = Request()
    priority: int = 0
    submitted_at: float | None = None
    """Or when it was last enlarged."""
    held: bool = False
    owner: str = ""
    name: str = ""
    time_limit_s: int | None = None
    dataset: str = ""
    after: After | None = None
    not_before: float | None = None
    array: int | None = None

    def latest_end(self, start: float | None) -> float:
        return NEVER if start is None or self.time_limit_s is None else start + self.time_limit_s


class Node(NamedTuple):
    name: str
    cpus: int
    memory_mb: int = 0
    gpus: int = 0
    live: bool = True
    drained: bool = False
    admits: frozenset[Standing] = frozenset(Standing)
    labels: frozenset[str] = frozenset()
    clearing: bool = False
    """It is stopping a try that a later one has superseded."""

    @property
    def available(self) -> bool:
        return self.live and not self.drained and not self.clearing

    def accepts(self, request: Request) -> bool:
        """Whatever its size."""
        return request.standing in self.admits and self.labels.issuperset(request.labels)

    def suits(self, request: Request) -> bool:
        """Whether the node could take its part of the request if nothing else ran on it."""
        return (
            self.cpus >= request.cpus
            and self.memory_mb >= request.memory_mb
            and self.gpus >= request.gpus
            and self.accepts(request)
        )


class Placement(NamedTuple):
    """A job's place on one node. GPUs are numbered from 0 on each node."""

    node: str
    gpus: tuple[int, ...] = ()


class Running(NamedTuple):
    job: Job
    placements: Sequence[Placement]
    started_at: float | None = None

    @property
    def latest_end(self) -> float:
        return self.job.latest_end(self.started_at)


class Awaited(NamedTuple):
    """A job that another waits for. It may be in any pool."""

    state: str
    expected_end: float | None = None
    """Only for a forecast, and only of a job in another pool."""


class Quota(NamedTuple):
    """The most that may run at once: for a user, a group as a whole, or else each other user."""

    jobs: int | None = None
    cpus: int | None = None
    gpus: int | None = None
    user: str = ""
    group: str = ""
    members: frozenset[str] = frozenset()


class Share(NamedTuple):
    weight: float = 1
    used: float = 0
    """Decayed CPU-seconds, of the user's jobs that have ended."""


class Pool(NamedTuple):
    name: str
    aging_step_s: int = 86_400
    aging_cap: int = 14
    fair_share: bool = False
    half_life_s: int = 7 * 86_400
    private: bool = False
    """If so, a reason should name no user: everyone can read it."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    now: float
    pool: Pool
    nodes: Sequence[Node] = ()
    running: Sequence[Running] = ()
    queue: Sequence[Job] = ()
    """The oldest first."""
    dataset_problems: Mapping[str, str] = field(default_factory=dict)
    """What is wrong with each dataset that a queued job names and cannot use."""
    awaited: Mapping[int, Awaited] = field(default_factory=dict)
    array_caps: Mapping[int, int] = field(default_factory=dict)
    quotas: Sequence[Quota] = ()
    shares: Mapping[str, Share] = field(default_factory=dict)
    switches: Switches | None = None
    explain: bool = True
    """If not, only the starts matter, and no reason will be read."""
    barred: Mapping[str, str] = field(default_factory=dict)
    """For each owner whose jobs may not start, a clause that says why."""
