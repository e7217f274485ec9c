"""A pool's chain, run forward in simulated time. Forecasts, suggestions and replays all use it."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from scheduler.engine.cycle import Reserved, start_what_can
from scheduler.engine.policies import PoolChain
from scheduler.engine.snapshot import NEVER, Awaited, Job, Running, Snapshot
from scheduler.engine.sorted_queue import SortedQueue

T = TypeVar("T")

OVERDUE_S = 1
"""A job that is past its limit is being stopped, and is taken to end this soon."""
SUCCEEDED = Awaited("succeeded")


class Simulation:
    """Every job succeeds: after its time in `run_times`, or else at its limit."""

    def __init__(
        self, chain: PoolChain, opening: Snapshot, run_times: Mapping[int, float] | None = None
    ) -> None:
        self.chain, self.opening, self._run_times = chain, opening, run_times or {}
        self._first_line = SortedQueue(opening.pool, opening.now, opening.queue)
        self._first_running = {each.job.id: each for each in opening.running}
        ends = {n: each.expected_end for n, each in opening.awaited.items() if each.expected_end}
        ends |= {n: each.latest_end for n, each in self._first_running.items()}
        self._first_ends = sorted(
            (end if end > opening.now else opening.now + OVERDUE_S, n) for n, end in ends.items()
        )
        self.rewind()

    def rewind(self) -> None:
        self.chain.refresh(self.opening)
        self.now, self.line = self.opening.now, self._first_line.copy()
        self.running, self._ends = self._first_running.copy(), self._first_ends.copy()
        self.starts: dict[int, Running] = {}
        self._awaited = dict(self.opening.awaited)
        self._wake_heap = sorted(job.not_before for job in self.line.jobs if job.not_before)
        self._just_started: list[Running] = []

    def submit(self, job: Job) -> None:
        """In place of any queued job with its id."""
        if job.id in self.line.by_id:
            self.line.remove(job.id)
        self.line.add(job)
        if job.not_before:
            heapq.heappush(self._wake_heap, job.not_before)

    def step(self, until: float = NEVER, *, max_ends: float = NEVER) -> bool:
        """Run a cycle at the next moment that something happens, if that is by `until`."""
        if (when := self._next_event()) > until or when == NEVER:
            return False
        self.cycle(when, max_ends=max_ends)
        return True

    def cycle(self, now: float, *, max_ends: float = NEVER) -> None:
        self.now, ended = now, list[Running]()
        while self._ends and self._ends[0][0] <= now and len(ended) < max_ends:
            _, job_id = heapq.heappop(self._ends)
            self._awaited[job_id] = SUCCEEDED
            if job_id in self.running:
                ended.append(self.running.pop(job_id))

        snapshot, line = self.snapshot(explain=False), self.line
        self.chain.follow(snapshot, self._just_started, ended)
        line.advance(now, self.chain.policy.shares.ranks)
        reserved: Reserved = {}
        if line.jobs:
            start_what_can(self.chain, snapshot, line.jobs, line.requests, reserved)
        self._just_started = [
            Running(line.remove(job_id), made.placements, now) for job_id, made in reserved.items()
        ]
        for each in self._just_started:
            job_id = each.job.id
            self.running[job_id] = self.starts[job_id] = each
            end = now + self._run_times[job_id] if job_id in self._run_times else each.latest_end
            heapq.heappush(self._ends, (end, job_id))

    def snapshot(self, *, explain: bool = True) -> Snapshot:
        """Good until the next cycle."""
        first = self.opening
        return Snapshot(
            self.now,
            first.pool,
            first.nodes,
            _OnDemand(self.running.values),
            _OnDemand(self.line.oldest_first),
            first.dataset_problems,
            self._awaited,
            first.array_caps,
            first.quotas,
            first.shares,
            first.switches,
            explain,
            first.barred,
        )

    def _next_event(self) -> float:
        while self._wake_heap and self._wake_heap[0] <= self.now:
            heapq.heappop(self._wake_heap)
        when = min(self._ends[0][0] if self._ends else NEVER, *self._wake_heap[:1], NEVER)
        # A new order can start nothing while there is room for nothing.
        has_capacity = self.chain.policy.capacity.ledger.has_capacity
        if self.line.next_aging < when and any(map(has_capacity, self.line.requests)):
            return self.line.next_aging
        return when


class _OnDemand(Sequence[T]):
    """Our own plugins follow the changes, so only a site's ever asks for these long lists."""

    def __init__(self, make: Callable[[], Iterable[T]]) -> None:
        self._make = make

    @cached_property
    def _items(self) -> list[T]:
        return list(self._make())

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
