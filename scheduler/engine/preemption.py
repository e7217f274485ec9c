"""Choosing the running jobs to stop, so that a job which does not fit can start."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.ledger import Ledger, as_parts
from scheduler.engine.plugins.quota import beyond_quota
from scheduler.engine.snapshot import NEVER, Job, Pool, Promise, Request, Running, Snapshot
from scheduler.engine.usage import UsageWeights

Tier = tuple[bool, float]
"""Whether a job is within its quotas, and its priority. The lowest tier is stopped first."""
NO_VICTIM: Tier = (False, -NEVER)

FreeByNode = dict[str, FreeCapacity]


class Victim(NamedTuple):
    """A job that could be stopped. These sort in the order in which they should be."""

    tier: Tier
    work_lost: float
    job_id: int


class Option(NamedTuple):
    """What it costs to make room on one node. These sort cheapest first."""

    tier: Tier
    work_lost: float
    free: FreeCapacity
    """What is free once its victims have gone."""
    victims: Sequence[Victim]


class Choice(NamedTuple):
    """Victims that are enough for a job, though some may be needless."""

    victims: set[Victim]
    fitting: FreeByNode
    """The nodes that it fits without them."""
    among: set[str]
    """The nodes that it may have."""


class Preemption(NamedTuple):
    promise: Promise
    victims: Collection[int]


def preemptible_at(running: Running, pool: Pool) -> float:
    """Return when a job has run long enough to be preempted, which is never as it starts."""
    return _settled_at(running, pool) if running.job.preemptible else NEVER


def _settled_at(running: Running, pool: Pool) -> float:
    if running.started_at is None:
        return NEVER
    return running.started_at + max(pool.preempt_min_runtime_s, 1)


def preemption_times(running: Iterable[Running], pool: Pool) -> Iterator[float]:
    """Yield the times at which a preemption may become possible, though no job starts or ends."""
    for each in running if pool.preemption else ():
        if each.stop_by is not None:
            yield each.stop_by - pool.preempt_grace_s
        elif each.job.preemptible or pool.preemptible_beyond_quota:
            yield _settled_at(each, pool)


class Preemptor:
    """Plans one cycle's preemptions. It must be told of each change of the ledger.

    It plans for the moment when the grace is over, by which time the jobs that are already being
    stopped have gone too. So the room that one victim leaves can serve several jobs.
    """

    def __init__(self, ledger: Ledger, snapshot: Snapshot, *, at: float | None = None) -> None:
        """With `at`, the victims are those that will have run long enough by then."""
        self._ledger, self._snapshot, self._at = ledger, snapshot, at or snapshot.now
        self.deadline = snapshot.now + snapshot.pool.preempt_grace_s
        self._preemptible = [each for each in ledger.running.values() if each.job.preemptible]
        self._lowest = min((each.job.priority for each in self._preemptible), default=NEVER)
        self._options: dict[tuple[Request, int], list[Option]] = {}
        self._changed: defaultdict[tuple[Request, int], set[str]] = defaultdict(set)
        self._plans: dict[object, Preemption | None] = {}

    @property
    def has_victims(self) -> bool:
        return bool(self._preemptible)

    def note_change(self, nodes: Collection[str]) -> None:
        self._plans.clear()
        for key in self._options:
            self._changed[key].update(nodes)

    def plan(self, job: Job) -> Preemption | None:
        """Return a set of victims of which none could be spared, or None if there is no such set.

        Nor is there one if enough jobs reach their limits within the grace anyway.
        """
        if not self._may_preempt(job):
            return None
        key = job.request, job.priority, job.latest_end(0), tuple(self._ledger.claims)
        if key not in self._plans:
            self._plans[key] = self._plan(job)
        return self._plans[key]

    def _may_preempt(self, job: Job) -> bool:
        """Priorities count as asked, so no two jobs can ever preempt each other."""
        if self._snapshot.quotas and self._snapshot.pool.preemptible_beyond_quota:
            return not job.preemptible and job.priority >= self._lowest
        return job.priority > self._lowest

    def _plan(self, job: Job) -> Preemption | None:
        request, choose = job.request, self._choose_for_pods if job.request.packs else self._choose
        if (choice := choose(job)) is None:
            return None
        if choice.victims and self._fits_without_victims(job, choice.fitting):
            return None
        needed, fitting = self._spare_what_can_be(request, *choice)
        nodes = self._ledger.choose(as_parts(sorted(fitting.values()), request), request) or []
        leaving = [each for free in nodes for each in self._leaving(free.node.name)]
        last_gone = max((each.latest_end for each in leaving), default=self._ledger.now)
        promise = Promise(
            placements=tuple(free.placement(job.request) for free in nodes),
            by=self.deadline if needed else last_gone,
            waits_for=tuple(dict.fromkeys([*needed, *(each.job.id for each in leaving)])),
        )
        return Preemption(promise, needed)

    def _choose(self, job: Job) -> Choice | None:
        """Take the nodes on which room is cheapest."""
        options = {each.free.node.name: each for each in self._options_for(job)}
        allowed = self._allowed(job, (each.free for each in options.values()))
        usable = [options[free.node.name] for free in allowed]
        if not (chosen := self._cheapest(usable, job.request)):
            return None
        for_nothing = takewhile(lambda each: not each.victims, usable)
        return Choice(
            victims={victim for free in chosen for victim in options[free.node.name].victims},
            fitting={each.free.node.name: each.free for each in for_nothing},
            among={each.free.node.name for each in usable},
        )

    def _choose_for_pods(self, job: Job) -> Choice | None:
        """Take the cheapest victims on any node, until all of the pods have room."""
        request, running = job.request, self._ledger.running
        idle = (FreeCapacity.of_idle(n.node, n.position) for n in self._ledger.free.values())
        # A claim may leave a node room for only some pods. Such a node is left alone.
        suitable = [each for each in idle if each.fits(request)]
        allowed = Counter(n.node.name for n in self._allowed(job, as_parts(suitable, request)))
        among = {n.node.name for n in suitable if allowed[n.node.name] == n.slots(request)}
        free = {name: self._future(name) for name in among}
        choice = Choice(set(), {name: n for name, n in free.items() if n.fits(request)}, among)
        missing = request.nodes - sum(each.slots(request) for each in free.values())
        for victim in sorted({each for name in among for each in self._victims(job, name)}):
            if missing <= 0:
                break
            choice.victims.add(victim)
            for name in running[victim.job_id].nodes & among:
                before, free[name] = free[name], self._without(free[name], victim)
                missing -= free[name].slots(request) - before.slots(request)
        return choice if missing <= 0 else None

    def _victims(self, job: Job, name: str) -> list[Victim]:
        running = self._ledger.running
        found = (each for each in self._victims_on.get(name, ()) if _may_stop(job, each))
        return [each for each in found if running[each.job_id].stop_by is None]

    def _options_for(self, job: Job) -> list[Option]:
        """Return the cheapest option on each node that has one, the cheapest first."""
        key = job.request, job.priority
        stale = self._changed.pop(key, ()) if key in self._options else self._ledger.free
        kept = [each for each in self._options.get(key, ()) if each.free.node.name not in stale]
        fresh = (self._option(job, name) for name in stale if name in self._ledger.free)
        self._options[key] = sorted([*kept, *filter(None, fresh)])
        return self._options[key]

    def _option(self, job: Job, name: str) -> Option | None:
        free, request = self._future(name), job.request
        if free.fits(request):
            return Option(NO_VICTIM, 0, free, ())
        if not free.node.suits(request):
            return None
        victims = self._victims(job, name)
        # Take them in order until it fits, and then give back those that turned out to be needless.
        taken, after = list[Victim](), free
        for victim in victims:
            taken.append(victim)
            if (after := self._without(after, victim)).fits(request):
                break
        else:
            return None
        for victim in reversed(taken[:-1]):
            if (with_it := self._with(after, victim)).fits(request):
                taken.remove(victim)
                after = with_it
        best = Option(taken[-1].tier, sum(each.work_lost for each in taken), after, taken)

        # One job of that tier may do alone, and have done less work than those together.
        is_one_tier = len(taken) > 1 and taken[0].tier == best.tier
        for victim in victims if is_one_tier else ():
            is_cheaper = (victim.tier, victim.work_lost) < (best.tier, best.work_lost)
            if is_cheaper and (alone := self._without(free, victim)).fits(request):
                return Option(victim.tier, victim.work_lost, alone, [victim])
        return best

    def _allowed(self, job: Job, nodes: Iterable[FreeCapacity]) -> Iterable[FreeCapacity]:
        """Keep the nodes that no claim closes to the job, whenever in the grace it starts."""
        padded = job._replace(grace_s=job.grace_s + self._snapshot.pool.preempt_grace_s)
        for claim in self._ledger.claims:
            if claim.conflicts_with(padded, self._ledger.now):
                nodes = claim.spare(nodes, job.request)
        return nodes

    def _cheapest(self, options: Sequence[Option], request: Request) -> list[FreeCapacity] | None:
        """Choose connected nodes, and go up a tier only if the lower ones have too few."""
        for tier in sorted({each.tier for each in options[request.nodes - 1 :]}):
            nodes = (each.free for each in options if each.tier <= tier)
            if chosen := self._ledger.choose(nodes, request):
                return chosen
        return None

    def _fits_without_victims(self, job: Job, fitting: FreeByNode) -> bool:
        ledger = self._ledger
        due = takewhile(lambda end: end[0] <= self.deadline, ledger.ends)
        ending = (ledger.running[job_id] for _, job_id in due)
        freed = self._freed_by(each for each in ending if each.stop_by is None)
        nodes = (free for free in (fitting | freed).values() if free.fits(job.request))
        parts = self._allowed(job, as_parts(nodes, job.request))
        return bool(freed and ledger.choose(parts, job.request))

    def _spare_what_can_be(
        self, request: Request, victims: Collection[Victim], fitting: FreeByNode, among: set[str]
    ) -> tuple[list[int], FreeByNode]:
        """Return the victims that are needed, and the nodes that the request then fits.

        A victim on several nodes frees more than the one that it was chosen for.
        """
        running, needed = self._ledger.running, list[int]()
        freed = self._freed_by(running[each.job_id] for each in victims)
        fitting |= {n: free for n, free in freed.items() if n in among and free.fits(request)}
        surplus = sum(free.slots(request) for free in fitting.values()) - request.nodes
        for victim in sorted(victims, reverse=True):
            names = running[victim.job_id].nodes & fitting.keys()
            with_it = {name: self._with(fitting[name], victim) for name in names}
            lost = sum(fitting[n].slots(request) - with_it[n].slots(request) for n in names)
            left = (free for n in fitting if (free := with_it.get(n, fitting[n])).fits(request))
            parts = as_parts(left, request)
            if lost > surplus or (lost and not self._ledger.choose(parts, request)):
                needed.append(victim.job_id)
            else:
                fitting.update(with_it)
                surplus -= lost
        return sorted(needed), {name: n for name, n in fitting.items() if n.fits(request)}

    @cached_property
    def _victims_on(self) -> dict[str, list[Victim]]:
        snapshot, found = self._snapshot, defaultdict(list)
        rate = UsageWeights.of(snapshot.nodes).rate
        # A start can put its owner's other jobs beyond a quota. It counts from a time that is
        # known, since no cycle need follow it at once.
        running = self._ledger.running.values()
        settled = (each for each in running if _settled_at(each, snapshot.pool) <= self._at)
        beyond = beyond_quota(snapshot, settled)
        for each in self._preemptible:
            job = each.job
            # One that is at its limit within the grace would go no sooner for being preempted.
            if preemptible_at(each, snapshot.pool) <= self._at and each.latest_end > self.deadline:
                work = rate(job.request) * (snapshot.now - (each.started_at or 0))
                victim = Victim((job.id not in beyond, job.priority), work, job.id)
                for name in each.nodes if job.promise is None else ():
                    found[name].append(victim)
        return {name: sorted(victims) for name, victims in found.items()}

    def _leaving(self, name: str) -> list[Running]:
        return self._ledger.stopping_on(name, by=self.deadline)

    def _future(self, name: str) -> FreeCapacity:
        return self._ledger.once_stopped(name, by=self.deadline)

    def _freed_by(self, ending: Iterable[Running]) -> FreeByNode:
        freed: FreeByNode = {}
        for each in ending:
            for name, gpus in each.placements:
                if name in self._ledger.free:
                    before = freed.get(name) or self._future(name)
                    freed[name] = before.plus(each.job.request, gpus)
        return freed

    def _without(self, free: FreeCapacity, victim: Victim) -> FreeCapacity:
        running = self._ledger.running[victim.job_id]
        return free.without_parts(running.job.request, running.placements)

    def _with(self, free: FreeCapacity, victim: Victim) -> FreeCapacity:
        running = self._ledger.running[victim.job_id]
        return free.with_parts(running.job.request, running.placements)


def _may_stop(job: Job, victim: Victim) -> bool:
    is_within_quota, priority = victim.tier
    return priority < job.priority if is_within_quota else priority <= job.priority
