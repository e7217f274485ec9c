"""What the three policies have in common."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, filterfalse
from typing import Protocol

from scheduler.engine.aging import effective_priorities
from scheduler.engine.plugins.capacity import CapacityScheduler
from scheduler.engine.plugins.fair_share import FairShareScheduler
from scheduler.engine.protocol import Filtered, Prefilters
from scheduler.engine.snapshot import Job, Request, Snapshot

Offer = Callable[[Job], bool]
"""Puts a job to the chain. False means that it stays in line."""


class Limit(Prefilters, Protocol):
    has_nothing_to_check: bool

    def allows(self, job: Job, /) -> bool: ...


class Policy(ABC):
    name: str
    held_back_code: str
    """The reason code of the jobs that this policy keeps behind another."""
    is_proven = True
    """The chain need not check each answer of its filter. Property tests do."""

    def __init__(
        self, capacity: CapacityScheduler, shares: FairShareScheduler, limits: Sequence[Limit]
    ) -> None:
        self.capacity, self.shares, self.limits = capacity, shares, limits

    def tiers(self, snapshot: Snapshot, jobs: Sequence[Job]) -> dict[int, list[Job]]:
        """By effective priority, from the top. Each is in order of fair share, then as given."""
        tiers: defaultdict[int, list[Job]] = defaultdict(list)
        levels = effective_priorities(jobs, snapshot.pool, snapshot.now)
        for level, job in zip(levels, jobs, strict=True):
            tiers[level].append(job)
        if ranks := self.shares.ranks:
            for tier in tiers.values():
                tier.sort(key=lambda job: ranks.get(job.owner, 0))
        return {level: tiers[level] for level in sorted(tiers, reverse=True)}

    def in_turn(self, snapshot: Snapshot, jobs: Sequence[Job]) -> list[Job]:
        return list(chain.from_iterable(self.tiers(snapshot, jobs).values()))

    @abstractmethod
    def filter(self, snapshot: Snapshot, jobs: Sequence[Job]) -> Filtered: ...

    @abstractmethod
    def walk(
        self, snapshot: Snapshot, line: Iterator[Job], requests: Iterable[Request], offer: Offer
    ) -> None:
        """Start what a pass over the line would, but offer only the jobs that have a chance."""

    def within_limits(self, snapshot: Snapshot, line: Iterator[Job]) -> Iterator[Job]:
        """A forecast meets the same jobs over their quota at each step, and this way is cheap."""
        for limit in self.limits:
            if not limit.has_nothing_to_check:
                line = filterfalse(partial(limit.prefilter, snapshot), line)
        return line

    def with_room(self, line: Iterator[Job], requests: Iterable[Request]) -> Iterator[Job]:
        """The jobs for which there is room as their turn comes."""
        has_capacity = self.capacity.ledger.has_capacity
        hopeful = set(filter(has_capacity, requests))
        for job in line if hopeful else ():
            if job.request not in hopeful:
                continue
            if has_capacity(job.request):
                yield job
            else:
                hopeful.remove(job.request)
                if not hopeful:
                    return
