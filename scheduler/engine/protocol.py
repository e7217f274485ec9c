"""What a plugin is, and what it may answer. It has a name and any of the methods below."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from scheduler.engine.snapshot import Job, Placement, Running, Snapshot


@dataclass(frozen=True, slots=True)
class Reason:
    """Why jobs wait. Give the same object to all jobs that wait for the same thing."""

    scheduler: str
    code: str
    message: str
    blocked_by: Sequence[int] = ()
    figures: Mapping[str, object] = field(default_factory=dict)
    """The numbers behind the message, as JSON values."""
    topic: str = ""
    """What stays the same while the message changes, so that one stored row can follow it."""
    in_line: bool = False
    """Whether the job keeps its place in the queue, and so may block others."""

    def __post_init__(self) -> None:
        # Raised here, the error is blamed on the plugin. Later it would fail the whole commit.
        words = self.scheduler + self.code + self.message
        if "\\u0000" in json.dumps([words, dict(self.figures)], allow_nan=False):
            raise ValueError("a reason cannot hold a NUL")
        if not set(map(type, self.blocked_by)) <= {int}:
            raise TypeError("blocked_by must hold job ids")


class Aside(Reason):
    """A refusal that takes the job out of the line even in `reserve`, so it blocks nobody."""

    __slots__ = ()


NO_REASON = Reason("", "", "", in_line=True)
NO_REASON_ASIDE = Aside("", "", "")
"""These two stand in for any reason while `Snapshot.explain` is false."""


class Filtered(NamedTuple):
    """A filter's answer."""

    survivors: Sequence[Job]
    reasons: Mapping[int, Reason] = {}
    """Why each of the others was dropped, by job id."""
    next_up: Sequence[Sequence[Job]] = ()
    """Batches that would pass once all before have started. A pool's policy ignores it."""


class Reservation(NamedTuple):
    """What a plugin holds for a job until the cycle ends, and how to give it back."""

    undo: Callable[[], object]
    placements: Sequence[Placement] = ()


class Plugin(Protocol):
    @property
    def name(self) -> str: ...


@runtime_checkable
class Refreshes(Plugin, Protocol):
    def refresh(self, snapshot: Snapshot, /) -> None: ...


class Follows(Plugin, Protocol):
    """In a simulation, this takes the place of each `refresh` but the first."""

    def follow(
        self, snapshot: Snapshot, started: Sequence[Running], ended: Sequence[Running], /
    ) -> None: ...


@runtime_checkable
class Prefilters(Plugin, Protocol):
    def prefilter(self, snapshot: Snapshot, job: Job, /) -> Reason | None: ...


@runtime_checkable
class Filters(Plugin, Protocol):
    def filter(self, snapshot: Snapshot, jobs: Sequence[Job], /) -> Filtered: ...


@runtime_checkable
class Reserves(Plugin, Protocol):
    def reserve(self, snapshot: Snapshot, job: Job, /) -> Reason | Reservation | None: ...
