"""What a cycle knows of one pool. Times are seconds since the epoch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

from scheduler.engine.node_rules import NodeRules, Taint
from scheduler.engine.switches import Switches

NEVER = math.inf


class Standing(StrEnum):
    """The kind of submitter, which decides whose Unix account a node may run their job as."""

    SUPERUSER = "superuser"
    MAPPED = "mapped"
    UNMAPPED = "unmapped"


class NodeChoice(NamedTuple):
    """What a few jobs ask of a node beyond its size and labels."""

    among: frozenset[str] | None = None
    excluded: frozenset[str] = frozenset()
    exact_cpus: int | None = None
    """An exclusive job asks for all of a node's CPUs, and so must not get a larger one."""
    needs_steps: bool = False
    rules: NodeRules | None = None

    def allows(self, node: "Node") -> bool:
        return (
            (self.among is None or node.name in self.among)
            and node.name not in self.excluded
            and self.exact_cpus in (None, node.cpus)
            and not (self.needs_steps and node.outdated)
            and (self.rules is None or self.rules.selects(node.name, node.labels))
            and not (self.rules is not None and node.taints and self.rules.untolerated(node.taints))
        )


class Request(NamedTuple):
    """A job's shape. CPUs, memory and GPUs are per node; no memory means none reserved."""

    nodes: int = 1
    cpus: int = 1
    memory_mb: int = 0
    gpus: int = 0
    standing: Standing = Standing.SUPERUSER
    labels: tuple[str, ...] = ()
    choice: NodeChoice | None = None

    @property
    def packs(self) -> bool:
        """Whether `nodes` counts pods, of which several may share a node."""
        return bool(
            self.nodes > 1 and self.choice and self.choice.rules and self.choice.rules.packs
        )


class Condition(NamedTuple):
    """What one job, or the jobs of one array, must do: `start`, or end as `After` can ask.

    For `failure`, all must end and one is enough to have failed.
    """

    jobs: tuple[int, ...]
    outcome: str


class After(NamedTuple):
    """The jobs that a job waits for, and how each must end: `success`, `failure` or `any`."""

    jobs: tuple[int, ...]
    outcome: str = "success"
    conditions: tuple[Condition, ...] = ()
    """If there are any, they take the place of `outcome`."""
    needs_all: bool = True
    """Whether all conditions must hold, or only one."""


class Placement(NamedTuple):
    """A job's place on one node. GPUs are numbered from 0 on each node."""

    node: str
    gpus: tuple[int, ...] = ()


class Promise(NamedTuple):
    """Where a queued job starts once the jobs in its way have stopped. Nobody else may go there."""

    placements: tuple[Placement, ...]
    by: float
    waits_for: tuple[int, ...]


class Job(NamedTuple):
    id: int
    request: Request = Request()
    priority: int = 0
    submitted_at: float | None = None
    """When it was submitted or last enlarged. Its age counts from then."""
    held: bool = False
    owner: str = ""
    name: str = ""
    time_limit_s: int | None = None
    dataset: str = ""
    after: After | None = None
    not_before: float | None = None
    array: int | None = None
    grace_s: int = 0
    """The time after its limit that it has asked for, which is planned for like the limit."""
    preemptible: bool = False
    promise: Promise | None = None
    expected_s: int = 0
    """How long it was expected to run when it was queued. Only `short_first` reads it."""

    def latest_end(self, start: float | None) -> float:
        """Return when it would reach its time limit, or NEVER."""
        if start is None or self.time_limit_s is None:
            return NEVER
        return start + self.time_limit_s + self.grace_s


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
    """It is still stopping an earlier try of a job that has been requeued."""
    outdated: bool = False
    """Its worker is from a release that cannot run steps for another node."""
    foreign_gpus: frozenset[int] = frozenset()
    """Those that no job may be given, because a process outside Shunter's jobs is using them."""
    suspect: bool = False
    """Jobs keep failing on it, so it is chosen last."""
    taints: frozenset[Taint] = frozenset()
    lent: tuple[int, ...] = ()
    """The CPUs, memory and GPUs that it has besides, which others' pods hold for now."""

    @property
    def available(self) -> bool:
        return self.live and not self.drained and not self.clearing

    @property
    def whole(self) -> "Node":
        """The node as it would be if nothing outside Shunter held any of it."""
        cpus, memory_mb, gpus = self.lent or (0, 0, 0)
        return self._replace(
            cpus=self.cpus + cpus,
            memory_mb=self.memory_mb + memory_mb,
            gpus=self.gpus + gpus,
            foreign_gpus=frozenset(),
            lent=(),
        )

    def accepts(self, request: Request) -> bool:
        """Return whether the node admits the submitter and has the labels, whatever its size."""
        return (
            request.standing in self.admits
            and self.labels.issuperset(request.labels)
            and (request.choice is None or request.choice.allows(self))
        )

    def suits(self, request: Request) -> bool:
        """Return whether it could take its part of the request if nothing else ran on it."""
        return (
            self.cpus >= request.cpus
            and self.memory_mb >= request.memory_mb
            and self.gpus >= request.gpus
            and self.accepts(request)
        )


node_kind = attrgetter(*(name for name in Node._fields if name != "name"))
"""Returns a key that is equal for nodes which differ only in name."""


class Running(NamedTuple):
    job: Job
    placements: Sequence[Placement]
    started_at: float | None = None
    """None while a job that was handed over still waits in the outside system."""
    stop_by: float | None = None
    """When its grace ends, if it has been told to stop."""
    requeues: bool = False
    """Whether it then goes back to the queue."""

    @property
    def latest_end(self) -> float:
        return self.job.latest_end(self.started_at) if self.stop_by is None else self.stop_by

    @property
    def nodes(self) -> set[str]:
        return {each.node for each in self.placements}


class Claim(NamedTuple):
    """Whole nodes that are kept free from one time to another, as for maintenance.

    A job starts on them only if its limit ends before `start`. Running jobs are left alone.
    """

    nodes: frozenset[str]
    start: float
    end: float = NEVER
    purpose: str = "maintenance"
    """Completes “kept for …” in a reason."""
    is_window: bool = True
    """Other jobs may pass one that a window holds up. Behind a reset, it keeps its place."""
    made_at: float = -NEVER
    """It bars no job before then. Only replays of the past need this."""

    @classmethod
    def for_reset(cls, nodes: frozenset[str], end: float) -> "Claim":
        return cls(nodes, -NEVER, end, "a reset", is_window=False)


class Awaited(NamedTuple):
    """A job that another waits for. It may be in any pool."""

    state: str
    expected_end: float | None = None
    """When a job in another pool is expected to end. Only forecasts set and read it."""


class Quota(NamedTuple):
    """The most that may run at once: for a user, a group as a whole, or else each other user."""

    jobs: int | None = None
    cpus: int | None = None
    gpus: int | None = None
    user: str = ""
    group: str = ""
    members: frozenset[str] = frozenset()


class Share(NamedTuple):
    """A user's weight in fair share, and their recent use."""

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
    preemption: bool = False
    preempt_min_runtime_s: int = 600
    preempt_grace_s: int = 120
    preemptible_beyond_quota: bool = False
    reset_s: int = 0
    """How long a node takes no new job after one has left it."""
    paused: str = ""
    """Why no job may start, if that is so."""
    short_first: bool = False
    """Whether each tier is in order of expected run time."""
    guard_s: int = 2 * 86_400
    """If so, a job that has waited this long goes first in its tier."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One pool at one moment: all that a cycle may read."""

    now: float
    pool: Pool
    nodes: Sequence[Node] = ()
    running: Sequence[Running] = ()
    queue: Sequence[Job] = ()
    """The queued jobs, the oldest first."""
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
    claims: Sequence[Claim] = ()
