"""A pool's chain, run forward in simulated time. Forecasts, suggestions and replays all use it."""

import heapq
from collections import deque
from collections.abc import Iterable, Mapping

from scheduler.engine.claims import claim_times
from scheduler.engine.cycle import decide, keep_promises
from scheduler.engine.lazy import LazyList
from scheduler.engine.offers import Offers
from scheduler.engine.policies import PoolChain
from scheduler.engine.preemption import preemption_times
from scheduler.engine.snapshot import NEVER, Awaited, Claim, Job, Running, Snapshot
from scheduler.engine.sorted_queue import SortedQueue

OVERDUE_S = 1
"""A job that is past its limit is being stopped, and is taken to end this soon."""
NEXT_CYCLE_S = 1
RUNNING, SUCCEEDED = Awaited("running"), Awaited("succeeded")


class Simulation:
    """A pool that moves from one event to the next, with a cycle at each.

    Every job succeeds: after its time in `run_times`, or else at its limit. One that is preempted
    takes its whole grace, and later begins again from the start.
    """

    def __init__(
        self, chain: PoolChain, initial: Snapshot, run_times: Mapping[int, float] | None = None
    ) -> None:
        self.chain, self.initial = chain, initial
        self._initial_queue = SortedQueue(initial.pool, initial.now, initial.queue)
        self._initial_running = {each.job.id: each for each in initial.running}
        self._take_run_times(run_times or {})
        self.rewind()

    def rewind(self, run_times: Mapping[int, float] | None = None) -> None:
        """Go back to the initial snapshot, with other run times if they are given."""
        if run_times is not None:
            self._take_run_times(run_times)
        initial = self.initial
        self.chain.refresh(initial)
        self.now, self.queue = initial.now, self._initial_queue.copy()
        self.running, self._end_heap = self._initial_running.copy(), self._initial_ends.copy()
        self.starts: dict[int, Running] = {}
        """Each job's first start."""
        self.restarts: dict[int, Running] = {}
        """The last start of each job that was preempted after that."""
        self.ended: deque[tuple[Job, float]] = deque()
        """The jobs that have run to their end, in order, each with how long that took."""
        self._awaited, self._claims = dict(initial.awaited), initial.claims
        self._promised = {job.id for job in self.queue.jobs if job.promise}
        due = [job.not_before for job in self.queue.jobs if job.not_before]
        due += claim_times(initial.claims, self.queue.jobs)
        due += preemption_times(initial.running, initial.pool)
        self._wake_heap = sorted(due)
        """The times at which a job or a node becomes eligible though no job has ended."""
        self._just_started: list[Running] = []
        self._awaited_to_start = {n for job in self.queue.jobs for n in _awaited_to_start(job)}

    def submit(self, job: Job) -> None:
        """Queue the job, in place of any queued job with its id."""
        if job.id in self.queue.by_id:
            self.queue.remove(job.id)
            self._promised.discard(job.id)
        self.queue.add(job)
        if job.after:
            self._awaited_to_start.update(_awaited_to_start(job))
        if job.not_before:
            self._wake_at([job.not_before])
        if job.promise:
            self._promised.add(job.id)
        if self._claims:
            self._wake_at(claim_times(self._claims, [job]))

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
        if self._promised:
            keep_promises(self.chain, offers, map(queue.by_id.__getitem__, self._promised))
        decide(self.chain, offers, queue.jobs, queue.requests)
        if self._promised or self.chain.capacity.promises:
            self._follow_promises(offers)
        for job_id, reservation in offers.starts.items():
            self._start(Running(queue.remove(job_id), reservation.placements, now))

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

    def _take_run_times(self, run_times: Mapping[int, float]) -> None:
        self._run_times, initial = run_times, self.initial
        ends = {n: each.expected_end for n, each in initial.awaited.items() if each.expected_end}
        for n, each in self._initial_running.items():
            ends[n] = each.latest_end
            if n in run_times and each.started_at is not None and each.stop_by is None:
                ends[n] = each.started_at + run_times[n]
        self._initial_ends = sorted(
            (end if end > initial.now else initial.now + OVERDUE_S, n) for n, end in ends.items()
        )

    def _end_due_jobs(self, max_ends: float) -> list[Running]:
        ended: list[Running] = []
        while self._next_end() <= self.now and len(ended) < max_ends:
            _, job_id = heapq.heappop(self._end_heap)
            if over := self.running.pop(job_id, None):
                ended.append(over)
            if over and over.requeues:  # Whatever it waited for at first has happened.
                self.submit(over.job._replace(after=None, not_before=None, dataset=""))
            else:
                self._awaited[job_id] = SUCCEEDED
                if over and over.started_at is not None:
                    self.ended.append((over.job, self.now - over.started_at))
        if ended and self.initial.pool.reset_s:
            self._reset(frozenset(name for each in ended for name, _ in each.placements))
        return ended

    def _reset(self, nodes: frozenset[str]) -> None:
        reset = Claim.for_reset(nodes, self.now + self.initial.pool.reset_s)
        self._claims = [*(claim for claim in self._claims if claim.end > self.now), reset]
        self._wake_at([reset.end])

    def _start(self, started: Running) -> None:
        job_id = started.job.id
        self._just_started.append(started)
        self.running[job_id] = started
        (self.restarts if job_id in self.starts else self.starts)[job_id] = started
        if self.initial.pool.preemption:
            self._wake_at(preemption_times([started], self.initial.pool))
        run_time = self._run_times.get(job_id)
        end = started.latest_end if run_time is None else self.now + run_time
        heapq.heappush(self._end_heap, (end, job_id))
        if job_id in self._awaited_to_start:
            self._awaited[job_id] = RUNNING
            self._wake_at([self.now + NEXT_CYCLE_S])

    def _follow_promises(self, offers: Offers) -> None:
        """Leave only real starts in `offers`. Each cycle reserves what is promised afresh."""
        capacity = self.chain.capacity
        for job_id in self._promised.union(capacity.promises):
            job = self.queue.remove(job_id)
            self.queue.add(job._replace(promise=capacity.promises.get(job_id)))
        self._promised = set(capacity.promises)
        for job_id in reversed(capacity.promises):
            offers.starts.pop(job_id).undo()
        if stopped := {job_id: capacity.ledger.running[job_id] for job_id in capacity.victims}:
            self.running |= stopped
            self._end_heap = sorted(
                (min(end, stopped[n].latest_end) if n in stopped else end, n)
                for end, n in self._end_heap
            )

    def _wake_at(self, times: Iterable[float]) -> None:
        for when in times:
            heapq.heappush(self._wake_heap, when)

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
