"""A queue that stays in turn as simulated time passes, without being sorted for every cycle."""

import copy
import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Self

from scheduler.engine.aging import effective_priority, reaches_at
from scheduler.engine.snapshot import NEVER, Job, Pool

Key = tuple[int, int, float, int]


class SortedQueue:
    """The order is that of Policy.in_turn."""

    def __init__(self, pool: Pool, now: float, jobs: Iterable[Job]) -> None:
        self.pool, self.now = pool, now
        self.jobs: list[Job] = []
        self.by_id: dict[int, Job] = {}
        self.requests = Counter(job.request for job in self.jobs)
        self._keys: list[Key] = []
        self._key_of: dict[int, Key] = {}
        self._ranks: Mapping[str, int] = {}
        self._aging_heap: list[tuple[float, int]] = []
        for job in jobs:
            self.add(job)

    def copy(self) -> Self:
        twin = copy.copy(self)
        for name in ("jobs", "by_id", "requests", "_keys", "_key_of", "_aging_heap"):
            setattr(twin, name, getattr(self, name).copy())
        return twin

    @property
    def next_aging(self) -> float:
        while self._aging_heap and self._aging_heap[0][1] not in self.by_id:
            heapq.heappop(self._aging_heap)
        return self._aging_heap[0][0] if self._aging_heap else NEVER

    def oldest_first(self) -> list[Job]:
        return sorted(self.jobs, key=lambda job: self._key_of[job.id][2:])

    def add(self, job: Job) -> None:
        level = effective_priority(job, self.pool, self.now)
        key = -level, self._ranks.get(job.owner, 0), job.submitted_at or 0, job.id
        at = bisect_left(self._keys, key)
        self._keys.insert(at, key)
        self.jobs.insert(at, job)
        self.by_id[job.id], self._key_of[job.id] = job, key
        self.requests[job.request] += 1
        if (when := reaches_at(job, self.pool, level + 1)) is not None:
            # Rounding may put the step a hair before the time at which it counts.
            heapq.heappush(self._aging_heap, (max(when, self.now + 1e-3), job.id))

    def remove(self, job_id: int) -> Job:
        at = bisect_left(self._keys, self._key_of.pop(job_id))
        del self._keys[at], self.by_id[job_id]
        job = self.jobs.pop(at)
        self.requests[job.request] -= 1
        if not self.requests[job.request]:
            del self.requests[job.request]
        return job

    def advance(self, now: float, ranks: Mapping[str, int]) -> None:
        self.now = now
        while self._aging_heap and self.next_aging <= now:
            self.add(self.remove(heapq.heappop(self._aging_heap)[1]))
        if ranks != self._ranks:
            self._ranks = ranks
            self._keys = sorted(
                (key[0], ranks.get(job.owner, 0), key[2], key[3])
                for key, job in zip(self._keys, self.jobs, strict=True)
            )
            self._key_of = {key[3]: key for key in self._keys}
            self.jobs = [self.by_id[key[3]] for key in self._keys]
