"""A pool's chain, run forward in simulated time. Forecasts, suggestions and replays all use it."""

import heapq
from collections.abc import Mapping

from scheduler.engine.cycle import decide
from scheduler.engine.lazy import LazyList
from scheduler.engine.offers import Offers
from scheduler.engine.policies import PoolChain
from scheduler.engine.policies.base import Stop
from scheduler.engine.snapshot import NEVER, Awaited, Job, Running, Snapshot
from scheduler.engine.sorted_queue import SortedQueue

OVERDUE_S = 1
"""A job that is past its limit is being stopped, and is taken to end this soon."""
NEXT_CYCLE_S = 1
RUNNING, SUCCEEDED = Awaited("running"), Awaited("succeeded")


class Simulation:
    """A pool that moves from one event to the next, with a cycle at each.

    Every job succeeds: after its time in `run_times`, or else at its limit.
    """

    def __init__(
        self, chain: PoolChain, initial: Snapshot, run_times: Mapping[int, float] | None = None
    ) -> None:
        self.chain, self.initial, self._run_times = chain, initial, run_times or {}
        self._initial_queue = SortedQueue(initial.pool, initial.now, initial.queue)
        self._initial_running = {each.job.id: each for each in initial.running}
        ends = {n: each.expected_end for n, each in initial.awaited.items() if each.expected_end}
        ends |= {n: each.latest_end for n, each in self._initial_running.items()}
        self._initial_ends = sorted(
            (end if end > initial.now else initial.now + OVERDUE_S, n) for n, end in ends.items()
        )
        self.rewind()

    def rewind(self) -> None:
        """Go back to the initial snapshot."""
        initial = self.initial
        self.chain.refresh(initial)
        self.now, self.queue = initial.now, self._initial_queue.copy()
        self.running, self._end_heap = self._initial_running.copy(), self._initial_ends.copy()
        self.starts: dict[int, Running] = {}
        self._awaited, self._claims = dict(initial.awaited), initial.claims
        due = [job.not_before for job in self.queue.jobs if job.not_before]
        self._wake_heap = sorted([*due, *(claim.end for claim in initial.claims)])
        """The times at which a job or a node becomes eligible though no job has ended."""
        self._just_started: list[Running] = []
        self._awaited_to_start = {n for job in self.queue.jobs for n in _awaited_to_start(job)}

    def submit(self, job: Job) -> None:
        """Queue the job, in place of any queued job with its id."""
        if job.id in self.queue.by_id:
            self.queue.remove(job.id)
        self.queue.add(job)
        if job.after:
            self._awaited_to_start.update(_awaited_to_start(job))
        if job.not_before:
            heapq.heappush(self._wake_heap, job.not_before)

    def step(self, until: float = NEVER, *, max_ends: float = NEVER) -> bool:
        """Run a cycle at the next event, if one comes by `until`. Return whether one did."""
        if (when := self._next_event()) > until or when == NEVER:
            return False
        self.cycle(when, max_ends=max_ends)
        return True

    def cycle(self, now: float, *, max_ends: float = NEVER) -> None:
        """End the jobs that are due by `now`, at most `max_ends` of them, and start what can."""
        self.now, queue = now, self.queue
        ended = self._end_due_jobs(max_ends)
        snapshot = self.snapshot(explain=False)
        self.chain.follow(snapshot, self._just_started, ended)
        queue.advance(now, self.chain.fair_share.ranks)
        self._just_started = []
        if not queue.jobs:
            return

        offers = Offers(self.chain, snapshot)
        stop = decide(self.chain, offers, queue.jobs, queue.requests)
        for job_id, reservation in offers.starts.items():
            self._start(Running(queue.remove(job_id), reservation.placements, now))
        if self._claims:
            self._follow_claims(stop)

    def snapshot(self, *, explain: bool = True) -> Snapshot:
        """Return the pool as it stands. The result is good until the next cycle."""
        initial = self.initial
        return Snapshot(
            now=self.now,
            pool=initial.pool,
            nodes=initial.nodes,
            running=LazyList(self.running.values),
            queue=LazyList(self.queue.oldest_first),
            dataset_problems=initial.dataset_problems,
            awaited=self._awaited,
            array_caps=initial.array_caps,
            quotas=initial.quotas,
            shares=initial.shares,
            switches=initial.switches,
            explain=explain,
            barred=initial.barred,
            claims=self._claims,
        )

    def _end_due_jobs(self, max_ends: float) -> list[Running]:
        ended: list[Running] = []
        while self._next_end() <= self.now and len(ended) < max_ends:
            _, job_id = heapq.heappop(self._end_heap)
            self._awaited[job_id] = SUCCEEDED
            if job_id in self.running:
                ended.append(self.running.pop(job_id))
        return ended

    def _start(self, started: Running) -> None:
        job_id = started.job.id
        self._just_started.append(started)
        self.running[job_id] = self.starts[job_id] = started
        run_time = self._run_times.get(job_id)
        end = started.latest_end if run_time is None else self.now + run_time
        heapq.heappush(self._end_heap, (end, job_id))
        if job_id in self._awaited_to_start:
            self._awaited[job_id] = RUNNING
            heapq.heappush(self._wake_heap, self.now + NEXT_CYCLE_S)

    def _follow_claims(self, stop: Stop | None) -> None:
        """Cycle again when a claim has lapsed, and when one may set the blocking job aside."""
        standing = [claim for claim in self._claims if claim.job_id not in self.starts]
        if len(standing) < len(self._claims):
            self._claims = standing
            self.cycle(self.now, max_ends=0)
        elif stop and (changes := self.chain.capacity.ledger.claim_changes(stop.job)):
            heapq.heappush(self._wake_heap, min(changes))

    def _next_end(self) -> float:
        if not self._end_heap:
            return NEVER
        end, _ = self._end_heap[0]
        return end

    def _next_event(self) -> float:
        while self._wake_heap and self._wake_heap[0] <= self.now:
            heapq.heappop(self._wake_heap)
        when = min(self._next_end(), self._wake_heap[0] if self._wake_heap else NEVER)
        # Aging changes only the order, which can start nothing while nothing fits.
        aging, has_capacity = self.queue.next_aging(), self.chain.capacity.has_capacity
        return aging if aging < when and any(map(has_capacity, self.queue.requests)) else when


def _awaited_to_start(job: Job) -> list[int]:
    conditions = job.after.conditions if job.after else ()
    return [job_id for each in conditions if each.outcome == "start" for job_id in each.jobs]
