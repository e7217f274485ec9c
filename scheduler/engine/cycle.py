"""One cycle over one pool: which jobs start, and why each of the others waits."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import cast

from scheduler.engine import order
from scheduler.engine.chain import Chain, PluginError
from scheduler.engine.claims import FixedClaims, OnlyOn, claimed_nodes
from scheduler.engine.classes import ClassedQueue, Distinctions, Front
from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.offers import Offers
from scheduler.engine.plugins.capacity import CapacityScheduler
from scheduler.engine.policies import PolicyChain, PoolChain
from scheduler.engine.policies.base import QueuePass, Reasons, Stop
from scheduler.engine.protocol import NO_REASON, Reason
from scheduler.engine.snapshot import Job, Placement, Promise, Request, Snapshot

NEXT_CYCLE = Reason("Scheduler", "turn", "the next cycle will decide on it", in_line=True)


@dataclass(frozen=True, slots=True)
class Decisions:
    """A cycle's result. Every job that it looked at is in `starts` or in `waits`, by its id."""

    starts: dict[int, Sequence[Placement]] = field(default_factory=dict)
    waits: dict[int, Reason] = field(default_factory=dict)
    error: str = ""
    """What ended the cycle early, if anything did."""
    promises: dict[int, Promise] = field(default_factory=dict)
    """Those of the waiting jobs whose place is kept. Any other job's promise has lapsed."""
    victims: dict[int, int] = field(default_factory=dict)
    """The running jobs to preempt, each with the job for which it must stop."""


def run_cycle(chain: Chain, snapshot: Snapshot) -> Decisions:
    """Decide on every queued job. A plugin's error that is not about one job starts nothing."""
    if not isinstance(chain, PolicyChain):
        return _run_without_policy(chain, snapshot)
    queue = ClassedQueue()
    queue.add(snapshot.queue)
    queue.classify(snapshot, Distinctions(identity=True))
    return run_by_class(chain, snapshot, Front(queue))


def run_by_class(chain: PolicyChain, snapshot: Snapshot, front: Front) -> Decisions:
    """Run a cycle that decides only on the jobs that `front` uncovers. They stand for the rest."""
    # Each start would outdate the reasons so far, so none is worded until all starts are made.
    offers = Offers(chain, replace(snapshot, explain=False))
    try:
        # 1. Let each plugin read the snapshot.
        chain.refresh(snapshot)
        # 2. Put the queue in order.
        front.begin(snapshot, chain.fair_share.ranks, started=offers.starts)
        # 3. Keep the places that were promised, and start the jobs whose place is clear.
        keep_promises(chain, offers, front.jobs)
        # 4. Start what the policy allows.
        requests = {job.request for job in front.jobs}
        if stop := decide(chain, offers, front, requests):
            front.uncover_after(stop.job)  # Its reason is its own.
        # 5. Give every other job a reason.
        waits = explain(chain, snapshot, front.jobs, offers, stop)
    except PluginError as error:
        return _abandon(offers, front.jobs, error)
    if isinstance(chain, PoolChain) and chain.capacity.promises:
        return _with_promises(chain.capacity, offers.placements(), waits)
    return Decisions(offers.placements(), waits)


def keep_promises(chain: PolicyChain, offers: Offers, queue: Iterable[Job]) -> None:
    """Offer the jobs that others were stopped for, ahead of all. The rules still apply to them."""
    promised = sorted((job.promise.by, job.id, job.promise, job) for job in queue if job.promise)
    for _, _, promise, job in promised:
        if isinstance(chain, PoolChain) and chain.capacity.ledger.can_keep(job, promise):
            offers.offer(job)


def decide(
    chain: PolicyChain, offers: Offers, queue: Iterable[Job], requests: Collection[Request]
) -> Stop | None:
    """Make the starts, in `offers`, and return where the policy stopped.

    This is all of a cycle that a simulation needs. `queue` is in order and can be gone through
    again, and `requests` holds its distinct requests.
    """
    if chain.has_filter:
        return _decide_with_filters(chain, offers)
    while True:
        started = len(offers.starts)
        stop = chain.policy.decide(QueuePass(chain.policy, offers, queue, requests))
        # A start can clear the way: it may put the job that blocked the queue over its quota.
        if len(offers.starts) == started:
            _fill_before_windows(chain, offers, stop, queue, requests)
        if len(offers.starts) == started:
            return stop


def explain(
    chain: PolicyChain, snapshot: Snapshot, queue: Sequence[Job], decided: Offers, stop: Stop | None
) -> dict[int, Reason]:
    """Return a reason for each job that `decide` left waiting. It starts nothing."""
    offers = Offers(chain.rules, snapshot)
    ask = offers.ask if chain.site_reserves else lambda job: None
    waiting = snapshot.queue if chain.has_filter else queue
    jobs = offers.prefilter_all([job for job in waiting if job.id not in decided.starts])
    while jobs:
        reasons = chain.policy.explain(snapshot, _filter(chain, offers, jobs), stop, ask)
        offers.waits |= _completed(reasons, decided)
        # A job that `ask` has just set aside must not be named as a blocker of the others.
        if len(left := offers.still_in_line(jobs)) == len(jobs):
            break
        jobs = left
    if stop and isinstance(chain, PoolChain) and (reason := offers.waits.get(stop.job.id)):
        offers.waits[stop.job.id] = chain.capacity.with_coming_preemption(stop.job, reason)
    return offers.waits


def _with_promises(
    capacity: CapacityScheduler, reserved: dict[int, Sequence[Placement]], waits: dict[int, Reason]
) -> Decisions:
    promises = capacity.promises
    starts = {job_id: places for job_id, places in reserved.items() if job_id not in promises}
    waits |= {job_id: capacity.promise_reason(promise) for job_id, promise in promises.items()}
    return Decisions(starts, waits, promises=promises, victims=capacity.victims)


def _fill_before_windows(
    chain: PolicyChain,
    offers: Offers,
    stop: Stop | None,
    queue: Iterable[Job],
    requests: Collection[Request] | None = None,
) -> None:
    """Let shorter jobs pass the one that blocks the queue, on the nodes that windows close to it.

    That cannot delay it. Backfill needs no such pass, since it reserves around windows.
    """
    if stop is None or chain.policy.reserves_ahead or not isinstance(chain, PoolChain):
        return
    ledger = chain.capacity.ledger
    if not (closed := claimed_nodes(ledger.windows_against(stop.job))):
        return

    @cache
    def suits(request: Request, windows: FixedClaims) -> bool:
        names = (closed - claimed_nodes(windows)) & ledger.free.keys()
        idle = (FreeCapacity.of_idle(ledger.free[name].node, 0) for name in names)
        return sum(free.slots(request) for free in idle) >= request.nodes

    shorter = (job for job in queue if suits(job.request, ledger.windows_against(job)))
    ledger.claims.append(OnlyOn(closed))
    chain.policy.decide(QueuePass(chain.policy, offers, shorter, requests))
    ledger.drop_policy_claims()


def _decide_with_filters(chain: PolicyChain, offers: Offers) -> Stop | None:
    """A site's filter is shown the whole queue, and again whenever jobs have left it."""
    jobs = offers.prefilter_all(offers.still_in_line(offers.snapshot.queue))
    while True:
        passed = _filter(chain, offers, jobs)
        stop = chain.policy.decide(QueuePass(chain.policy, offers, passed))
        if len(offers.still_in_line(jobs)) == len(jobs):
            _fill_before_windows(chain, offers, stop, passed)
        if len(left := offers.still_in_line(jobs)) == len(jobs):
            return stop
        jobs = offers.prefilter_all(left)


def _filter(chain: PolicyChain, offers: Offers, jobs: Sequence[Job]) -> Sequence[Job]:
    """Return the jobs that the site's filters let through, in the order for the policy."""
    if not chain.has_filter:
        return jobs
    survivors, snapshot = offers.filter(jobs).survivors, offers.snapshot
    return order.sort_keeping_ties(survivors, snapshot.pool, snapshot.now, chain.fair_share.ranks)


def _completed(reasons: Reasons, decided: Offers) -> dict[int, Reason]:
    """Fill in for the jobs that a site's plugin stopped in `decide` and no longer objects to."""
    for job_id, reason in reasons.items():
        if reason is None:
            earlier = decided.waits.get(job_id, NO_REASON)
            reasons[job_id] = earlier if earlier.code else NEXT_CYCLE
    return cast(dict[int, Reason], reasons)


def _run_without_policy(chain: Chain, snapshot: Snapshot) -> Decisions:
    """Filter and reserve until a pass starts nothing, as for a plugin that is tested alone."""
    offers = Offers(chain, snapshot)
    try:
        chain.refresh(snapshot)
        jobs = offers.prefilter_all(snapshot.queue)
        while True:
            filtered = offers.filter(jobs)
            for batch in (filtered.survivors, *filtered.next_up):
                blocked = [job for job in batch if not offers.reserve(job)]
                if blocked or not batch:
                    break
            if len(left := offers.still_in_line(jobs)) == len(jobs):
                return Decisions(offers.placements(), offers.waits)
            jobs = left
    except PluginError as error:
        return _abandon(offers, snapshot.queue, error)


def _abandon(offers: Offers, jobs: Sequence[Job], error: PluginError) -> Decisions:
    offers.undo_starts()
    error.log(offers.snapshot.pool.name, "the cycle ended")
    waits = dict.fromkeys((job.id for job in jobs), error.reason())
    return Decisions(waits=waits, error=str(error))
