"""A queue that stays in order as simulated time passes, without being sorted for every cycle."""

import copy
import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from typing import Self

from scheduler.engine.aging import reaches_at
from scheduler.engine.order import GUARDED, Ranks, SortKey, guarded_at, sort_key, sort_keys
from scheduler.engine.snapshot import NEVER, Job, Pool, Request


class SortedQueue:
    """Queued jobs by `order.sort_key`, which changes as they age and as fair share moves."""

    def __init__(self, pool: Pool, now: float, jobs: Iterable[Job]) -> None:
        self.pool, self.now = pool, now
        self.jobs: list[Job] = []
        self.by_id: dict[int, Job] = {}
        self.requests: Counter[Request] = Counter()
        self._keys: list[SortKey] = []
        self._key_of: dict[int, SortKey] = {}
        self._ranks: Ranks = {}
        self._aging_heap: list[tuple[float, int]] = []
        for job in jobs:
            self.add(job)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.jobs, other.by_id = self.jobs.copy(), self.by_id.copy()
        other._keys, other._key_of = self._keys.copy(), self._key_of.copy()
        other.requests, other._aging_heap = self.requests.copy(), self._aging_heap.copy()
        return other

    def next_aging(self) -> float:
        """Return when a job next gains a point of priority, or has waited out the guard."""
        while self._aging_heap:
            when, job_id = self._aging_heap[0]
            if job_id in self.by_id:
                return when
            heapq.heappop(self._aging_heap)
        return NEVER

    def oldest_first(self) -> list[Job]:
        return sorted(self.jobs, key=lambda job: (job.submitted_at or 0, job.id))

    def add(self, job: Job) -> None:
        negated_priority, rank, *_ = key = sort_key(job, self.pool, self.now, self._ranks)
        index = bisect_left(self._keys, key)
        self._keys.insert(index, key)
        self.jobs.insert(index, job)
        self.by_id[job.id], self._key_of[job.id] = job, key
        self.requests[job.request] += 1
        ages_at = reaches_at(job, self.pool, 1 - negated_priority)
        guard = NEVER if rank == GUARDED else guarded_at(job, self.pool)
        if (when := guard if ages_at is None else min(ages_at, guard)) < NEVER:
            # Rounding may put the step just before the time at which it counts.
            heapq.heappush(self._aging_heap, (max(when, self.now + 1e-3), job.id))

    def remove(self, job_id: int) -> Job:
        index = bisect_left(self._keys, self._key_of.pop(job_id))
        del self._keys[index], self.by_id[job_id]
        job = self.jobs.pop(index)
        self.requests[job.request] -= 1
        if not self.requests[job.request]:
            del self.requests[job.request]
        return job

    def advance(self, now: float, ranks: Ranks) -> None:
        """Move the jobs that have aged by `now`, and sort again if the ranks have changed."""
        self.now = now
        while self._aging_heap and self.next_aging() <= now:
            _, job_id = heapq.heappop(self._aging_heap)
            self.add(self.remove(job_id))
        if ranks != self._ranks:
            self._ranks = ranks
            self._keys = sorted(sort_keys(self.jobs, self.pool, now, ranks))
            job_ids = [job_id for *_, job_id in self._keys]
            self._key_of = dict(zip(job_ids, self._keys, strict=True))
            self.jobs = [self.by_id[job_id] for job_id in job_ids]
