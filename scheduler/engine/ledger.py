"""What is free on each node, who holds the rest, until when, and what is claimed for later."""

import copy
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, filterfalse, islice
from operator import is_not
from typing import Any, Self

from scheduler.engine.claims import FixedClaim, FixedClaims, LedgerClaim, claimed_nodes
from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.snapshot import (
    NEVER,
    Claim,
    Job,
    Placement,
    Promise,
    Request,
    Running,
    Snapshot,
)

Claims = tuple[LedgerClaim, ...]


class Ledger:
    """The capacity of a snapshot's available nodes, indexed so that placing a job scans few."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.free = {
            node.name: FreeCapacity.of_idle(node, position)
            for position, node in enumerate(snapshot.nodes)
            if node.available
        }
        _subtract(self.free, snapshot.running)
        self.running = {each.job.id: each for each in snapshot.running}
        self.ends = sorted((each.latest_end, each.job.id) for each in snapshot.running)
        """When each running job reaches its limit, and its id."""
        self._best_fit = sorted(each for each in self.free.values() if each.cpus > 0)
        self._has_suspects = any(node.suspect for node in snapshot.nodes)
        self._stopping: dict[str, tuple[Running, ...]] = {}
        """The jobs that have been told to stop, by node."""
        self._note_stopping(started=snapshot.running)
        self._promised_gpus: dict[tuple[str, int], int] = {}
        """The job to which each GPU is promised that a stopping job still holds."""
        self._begin(snapshot)

    def _begin(self, snapshot: Snapshot) -> None:
        self.now, self.switches = snapshot.now, snapshot.switches
        self.reset_s = snapshot.pool.reset_s
        self.set_fixed_claims(snapshot.claims)
        self._found: dict[tuple[Request, Claims], list[FreeCapacity] | None] = {}
        """Answers that are good until anything changes."""
        self._too_large: set[Request] = set()
        """Requests that cannot fit until a job ends."""

    def move_on_to(self, snapshot: Snapshot) -> None:
        """Become the ledger of another snapshot of the same nodes, at the cost of what differs."""
        before, self.running = self.running, {each.job.id: each for each in snapshot.running}
        ended, started = differences(before, self.running)
        for each in ended:
            del self.ends[bisect_left(self.ends, (each.latest_end, each.job.id))]
        for each in started:
            insort(self.ends, (each.latest_end, each.job.id))
        self._note_stopping(ended=ended, started=started)
        # These are counted afresh: a job that was lost and found may share a GPU with another.
        touched = {name for each in (*ended, *started) for name, _ in each.placements}
        old = (self.free[name] for name in touched if name in self.free)
        free = {each.node.name: FreeCapacity.of_idle(each.node, each.position) for each in old}
        _subtract(free, snapshot.running if free else ())
        for capacity in free.values():
            self._update(capacity)
        self._begin(snapshot)

    def copy(self) -> Self:
        """Return a ledger that changes independently, without the policy's claims."""
        other = copy.copy(self)
        other.free, other.running = self.free.copy(), self.running.copy()
        other.ends, other._best_fit = self.ends.copy(), self._best_fit.copy()
        other._stopping, other._promised_gpus = self._stopping.copy(), self._promised_gpus.copy()
        other._found, other._too_large = {}, set()
        other.drop_policy_claims()
        return other

    def set_fixed_claims(self, claims: Iterable[Claim]) -> None:
        self.fixed_claims = list(map(FixedClaim, claims))
        self.drop_policy_claims()

    def drop_policy_claims(self) -> None:
        self.claims: list[LedgerClaim] = [*self.fixed_claims]
        """The snapshot's claims, then those that the policy has added."""

    def fixed_claims_against(self, job: Job, start: float) -> FixedClaims:
        if not self.fixed_claims:
            return ()
        return tuple(claim for claim in self.fixed_claims if claim.conflicts_with(job, start))

    def windows_against(self, job: Job) -> FixedClaims:
        """Return the maintenance windows that the job would run into if it started now."""
        return tuple(c for c in self.fixed_claims_against(job, self.now) if c.claim.is_window)

    def claim_changes(self, job: Job) -> list[float]:
        """Return the coming times at which a fixed claim begins or ceases to bar the job."""
        times = (
            t for each in self.fixed_claims for t in (each.first_conflict(job), each.claim.end)
        )
        return sorted({when for when in times if self.now < when < NEVER})

    def has_capacity(self, request: Request) -> bool:
        """Return whether enough is free for the request now, ignoring all claims."""
        if request in self._too_large:
            return False
        if self._find(request, ()) is None:
            self._too_large.add(request)
            return False
        return True

    def fits(self, job: Job) -> bool:
        """Return whether the job could be placed now, but for the policy's claims."""
        return self._find(job.request, self.fixed_claims_against(job, self.now)) is not None

    def place(self, job: Job) -> list[FreeCapacity] | None:
        """Return the nodes that the job would get now, honouring all claims."""
        conflicts: Claims = ()
        for claim in self.claims:
            if claim.conflicts_with(job, self.now):
                conflicts += (claim,)
        return self._find(job.request, conflicts)

    def fitting(self, request: Request) -> Iterator[FreeCapacity]:
        """Yield a node for each part of the request that it has room for, best fit first."""
        return as_parts(self.fitting_nodes(request), request)

    def fitting_nodes(self, request: Request) -> Iterator[FreeCapacity]:
        nodes: list[Any] = self._best_fit
        cpus, memory_mb = request.cpus, request.memory_mb or -NEVER
        index = bisect_left(nodes, (request.gpus, cpus, memory_mb))
        while index < len(nodes):
            free = nodes[index]
            if free.cpus < cpus or free.memory_mb < memory_mb:
                # Jump over the whole run of nodes that are too small in the same way.
                index = bisect_left(nodes, (free.gpus, max(free.cpus, cpus), memory_mb), index)
                continue
            if free.node.accepts(request):
                yield free
            index += 1

    def choose(self, nodes: Iterable[FreeCapacity], request: Request) -> list[FreeCapacity] | None:
        """Pick connected nodes for the request's parts, from candidates that come best first."""
        if (count := request.nodes) == 1 or self.switches is None or request.packs:
            best = list(islice(nodes, count))
            return best if len(best) == count else None
        named = {free.node.name: free for free in nodes}
        chosen = self.switches.choose(list(named), count) if len(named) >= count else None
        return [named[name] for name in chosen] if chosen else None

    def allocate(self, started: Running) -> None:
        job = started.job
        self.running[job.id] = started
        insort(self.ends, (started.latest_end, job.id))
        for name, gpus in started.placements:
            self._update(self.free[name].minus(job.request, gpus))
        for claim in self.claims:
            claim.note_start(started)

    def release(self, job_id: int) -> None:
        ended = self.running.pop(job_id)
        self._too_large.clear()
        del self.ends[bisect_left(self.ends, (ended.latest_end, job_id))]
        for name, gpus in ended.placements:
            if self._promised_gpus:  # Two jobs have each of those, and so it stays taken.
                gpus = tuple(g for g in gpus if self._promised_gpus.pop((name, g), None) is None)
            if name in self.free:
                self._update(self.free[name].plus(ended.job.request, gpus))
        if ended.stop_by is not None:
            self._note_stopping(ended=[ended])

    # Jobs that are being stopped, and the jobs that are promised their place

    def stop(self, job_id: int, *, by: float) -> Sequence[Placement]:
        """Note that a job is told to stop and go back to the queue. Return where it runs."""
        before = self.running[job_id]
        del self.ends[bisect_left(self.ends, (before.latest_end, job_id))]
        insort(self.ends, (by, job_id))
        self.running[job_id] = after = before._replace(stop_by=by, requeues=True)
        self._note_stopping(started=[after])
        return after.placements

    def keep(self, promised: Running) -> None:
        """Allocate what stopping jobs still hold. Less than nothing may then be free."""
        for name, gpus in promised.placements:
            held = filterfalse(self.free[name].has_gpu, gpus)
            self._promised_gpus |= {(name, gpu): promised.job.id for gpu in held}
        self.allocate(promised)

    def can_keep(self, job: Job, promise: Promise) -> bool:
        """Return whether the job will have its promised place once the stopping jobs have gone."""
        names = {each.node for each in promise.placements}
        if (
            names & claimed_nodes(self.fixed_claims_against(job, self.now))
            or names - self.free.keys()
        ):
            return False
        return _fit_on({name: self.once_stopped(name) for name in names}, job, promise)

    def is_clear(self, job: Job, promise: Promise) -> bool:
        return _fit_on({name: self.free[name] for name, _ in promise.placements}, job, promise)

    def stopping_on(self, name: str, *, by: float = NEVER) -> list[Running]:
        return [each for each in self._stopping.get(name, ()) if each.latest_end <= by]

    def once_stopped(self, name: str, *, by: float = NEVER) -> FreeCapacity:
        """Return what is free on a node once the jobs that must stop by then have."""
        free = self.free[name]
        for each in self.stopping_on(name, by=by) if name in self._stopping else ():
            free = free.without_parts(each.job.request, self.returned_by(each))
        return free

    def returned_by(self, ending: Running) -> Sequence[Placement]:
        """Return a job's places, less the GPUs that go straight to another when it has stopped."""
        if ending.stop_by is None or not self._promised_gpus:
            return ending.placements
        return [
            Placement(name, tuple(gpu for gpu in gpus if (name, gpu) not in self._promised_gpus))
            for name, gpus in ending.placements
        ]

    def _note_stopping(
        self, *, ended: Iterable[Running] = (), started: Iterable[Running] = ()
    ) -> None:
        for each in ended:
            for name in each.nodes if each.stop_by is not None else ():
                self._stopping[name] = tuple(r for r in self._stopping[name] if r is not each)
        for each in started:
            for name in each.nodes if each.stop_by is not None else ():
                self._stopping[name] = (*self._stopping.get(name, ()), each)

    def _find(self, request: Request, claims: Claims) -> list[FreeCapacity] | None:
        try:
            return self._found[request, claims]
        except KeyError:
            nodes = self.fitting(request)
            if self._has_suspects:
                nodes = _suspects_last(nodes)
            for claim in claims:
                nodes = claim.spare(nodes, request)
            found = self._found[request, claims] = self.choose(nodes, request)
            return found

    def _update(self, free: FreeCapacity) -> None:
        if (before := self.free[free.node.name]).cpus > 0:
            del self._best_fit[bisect_left(self._best_fit, before)]
        if free.cpus > 0:
            insort(self._best_fit, free)
        self.free[free.node.name] = free
        self._found.clear()


def differences(
    before: Mapping[int, Running], after: Mapping[int, Running]
) -> tuple[list[Running], list[Running]]:
    """Return what has gone, and what has come. A job that was read again is in both."""

    def only_in(one: Mapping[int, Running], other: Mapping[int, Running]) -> list[Running]:
        return list(compress(one.values(), map(is_not, one.values(), map(other.get, one))))

    return only_in(before, after), only_in(after, before)


def as_parts(nodes: Iterable[FreeCapacity], request: Request) -> Iterator[FreeCapacity]:
    """Repeat each of the nodes, which all fit the request, for each further pod that it takes."""
    return chain.from_iterable(n.parts(request) for n in nodes) if request.packs else iter(nodes)


def _fit_on(free: dict[str, FreeCapacity], job: Job, promise: Promise) -> bool:
    for name, gpus in promise.placements:
        if not (free[name].fits(job.request) and all(map(free[name].has_gpu, gpus))):
            return False
        free[name] = free[name].minus(job.request, gpus)
    return True


def _suspects_last(nodes: Iterable[FreeCapacity]) -> Iterator[FreeCapacity]:
    suspects = []
    for free in nodes:
        if free.node.suspect:
            suspects.append(free)
        else:
            yield free
    yield from suspects


def _subtract(free: dict[str, FreeCapacity], running: Iterable[Running]) -> None:
    for each in running:
        for place in each.placements:
            if place.node in free:
                free[place.node] = free[place.node].minus(each.job.request, place.gpus)
