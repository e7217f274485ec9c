"""The policies written a second way, to check `decide` and `explain` against.

Here a policy is an ordinary plugin with `filter` and `reserve`, as in release 0.1.0. Every job
goes through the whole chain in every pass, until a pass changes nothing. That is slow, and
shares no shortcut with the engine. Since that release it has gained `refused`, without which a
policy never hears of a job that a plugin before it stopped, and knowledge of windows.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from scheduler.engine import Aside, Chain, Decisions, Filtered, PluginError, Reason, Reservation
from scheduler.engine.aging import effective_priority
from scheduler.engine.claims import OnlyOn, claimed_nodes
from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.plugins.array import ArrayScheduler
from scheduler.engine.plugins.capacity import CapacityScheduler
from scheduler.engine.plugins.dependency import DependencyScheduler
from scheduler.engine.plugins.fair_share import FairShareScheduler
from scheduler.engine.plugins.maintenance import MaintenanceScheduler
from scheduler.engine.plugins.quota import QuotaScheduler
from scheduler.engine.plugins.window import WindowScheduler
from scheduler.engine.policies import admission
from scheduler.engine.policies.backfill_claim import BackfillClaim
from scheduler.engine.snapshot import NEVER


def pool_cycle(policy, snapshot, site=()):
    capacity = CapacityScheduler()
    kind = {"strict": Strict, "backfill": Backfill, "fcfs": Fcfs, "short_first": Backfill}[policy]
    return _cycle(snapshot, kind, admission(), [*site, MaintenanceScheduler(capacity)], capacity)


def as_under_backfill(decisions):
    """Leaves out the clause that `short_first` adds to reasons, which has a test of its own."""
    waits = {
        job_id: replace(why, message=why.message.partition("; jobs that are expected to be")[0])
        for job_id, why in decisions.waits.items()
    }
    return replace(decisions, waits=waits)


def handover_cycle(system, window, waiting, snapshot, site=()):
    last = _WordedWindow(system, window, waiting)
    return _cycle(snapshot, Strict, admission(places=False), site, last)


class _WordedWindow(WindowScheduler):
    def reserve(self, snapshot, job):
        return self.refusal(job) or super().reserve(snapshot, job)


def _cycle(snapshot, kind, first, site, placer):
    shares, limits = FairShareScheduler(), (ArrayScheduler(), QuotaScheduler())
    policy = kind(placer, shares, limits)
    chain = Chain([*first, DependencyScheduler(), *limits, *site, shares, policy, placer])
    chain.refresh(snapshot)
    starts = {}
    _Passes(chain, policy, replace(snapshot, explain=False), starts).run()
    waits = _Passes(chain, policy, snapshot, starts).run()
    return Decisions(starts, waits)


class _Passes:
    def __init__(self, chain, policy, snapshot, starts):
        self.chain, self.policy, self.snapshot, self.starts = chain, policy, snapshot, starts
        self.waits = {}

    def run(self):
        waiting = [j for j in self.snapshot.queue if j.id not in self.starts and self.prefilter(j)]
        while gone := self.one_pass(waiting) or self.pass_before_windows(waiting):
            waiting = [job for job in waiting if job.id not in gone]
        return self.waits

    def pass_before_windows(self, jobs):
        ledger = getattr(self.policy.capacity, "ledger", None)
        if self.snapshot.explain or isinstance(self.policy, Backfill) or not ledger:
            return set()
        if not (closed := self.blocked and claimed_nodes(ledger.windows_against(self.blocked[0]))):
            return set()

        def could_run_there(job):
            names = closed - claimed_nodes(ledger.windows_against(job))
            nodes = [n for n in self.snapshot.nodes if n.name in names and n.available]
            return (
                sum(FreeCapacity.of_idle(n, 0).slots(job.request) for n in nodes)
                >= job.request.nodes
            )

        first = getattr(self.policy, "first", None)
        ledger.claims.append(OnlyOn(closed))
        gone = self.one_pass(list(filter(could_run_there, jobs)))
        ledger.drop_policy_claims()
        self.policy.first = first
        return gone

    def ask(self, phase, job):
        try:
            return phase(self.snapshot, job)
        except PluginError as error:
            return error.reason()

    def prefilter(self, job):
        if reason := self.ask(self.chain.prefilter, job):
            self.waits[job.id] = reason
        return reason is None

    def one_pass(self, jobs):
        filtered = self.chain.filter(self.snapshot, jobs)
        self.waits.update(filtered.reasons)
        gone, self.blocked = set(), []
        for batch in (filtered.survivors, *filtered.next_up):
            left_the_line = [job.id for job in batch if self.reserve(job)]
            gone.update(left_the_line)
            if not batch or len(left_the_line) < len(batch):
                break
        return gone

    def reserve(self, job):
        answer = self.ask(self.chain.reserve, job)
        if isinstance(answer, Reservation):
            self.starts[job.id] = answer.placements
            self.waits.pop(job.id, None)
            return True
        self.waits[job.id] = answer if isinstance(answer, Aside) else replace(answer, in_line=True)
        if self.waits[job.id].in_line:
            self.policy.refused(job)
            self.blocked.append(job)
        return not self.waits[job.id].in_line


class _Policy:
    def __init__(self, capacity, shares, limits):
        self.capacity, self.shares, self.limits = capacity, shares, limits

    def tiers(self, snapshot, jobs):
        def place(job):
            rank, pool = self.shares.ranks.get(job.owner, 0), snapshot.pool
            if pool.short_first and snapshot.now - job.submitted_at >= pool.guard_s:
                return (0,)
            return 1, rank, pool.short_first and job.expected_s

        tiers = defaultdict(list)
        for job in sorted(jobs, key=place):
            tiers[effective_priority(job, snapshot.pool, snapshot.now)].append(job)
        return {level: tiers[level] for level in sorted(tiers, reverse=True)}

    def in_order(self, snapshot, jobs):
        return [job for tier in self.tiers(snapshot, jobs).values() for job in tier]

    def refused(self, job):
        """Some plugin has stopped the job in `reserve`, and it keeps its place."""


class Strict(_Policy):
    name = "PriorityScheduler"

    def filter(self, snapshot, jobs):
        tiers, reasons = self.tiers(snapshot, jobs), {}
        for above, level in pairwise(tiers):
            reason = Reason(
                self.name,
                "priority",
                f"blocked by high priority jobs, current priority: {level}",
                blocked_by=[job.id for job in tiers[above]],
                figures={"priority": level, "tier_above": above},
                in_line=True,
            )
            reasons |= {job.id: reason for job in tiers[level]}
        top, *lower = tiers.values()
        return Filtered(top, reasons, next_up=lower)


class Fcfs(_Policy):
    name = "FcfsScheduler"
    first = None

    def filter(self, snapshot, jobs):
        line, first, self.first = self.in_order(snapshot, jobs), self.first, None
        if not (snapshot.explain and first in line):
            return Filtered(line)
        cut = line.index(first) + 1
        return Filtered(line[:cut], {job.id: self.behind(first) for job in line[cut:]})

    def reserve(self, snapshot, job):
        if self.first:
            return self.behind(self.first)
        if not self.capacity.ledger.fits(job):
            self.first = job
        return None

    def refused(self, job):
        self.first = self.first or job

    def behind(self, first):
        problem = "cannot start" if self.capacity.ledger.fits(first) else "has no room"
        message = f"job {first.id} is ahead and {problem} yet, and no job may overtake it"
        return Reason(self.name, "turn", message, [first.id], topic="turn", in_line=True)


class Backfill(_Policy):
    name = "BackfillScheduler"
    claim = None

    def filter(self, snapshot, jobs):
        line, claim, self.claim = self.in_order(snapshot, jobs), self.claim, None
        self.capacity.ledger.drop_policy_claims()
        if not (snapshot.explain and claim and claim.job in line):
            return Filtered(line)
        behind = line[line.index(claim.job) + 1 :]
        reasons = {job.id: reason for job in behind if (reason := self.capacity.refusal(job))}
        return Filtered([job for job in line if job.id not in reasons], reasons)

    def reserve(self, snapshot, job):
        if not self.capacity.ledger.fits(job):
            return self.capacity.refusal(job) if self.claim else self.reserve_for(job)
        if not self.claim:
            return None
        if self.capacity.ledger.place(job) is None:
            return self.hold_back("the room")
        # The limits have counted this job by now.
        if any(limit.prefilter(snapshot, self.claim.job) for limit in self.limits):
            return self.hold_back("the part of a quota or an array's cap")
        return None

    def refused(self, job):
        if not self.claim and not self.capacity.ledger.fits(job):
            self.reserve_for(job)

    def reserve_for(self, job):
        self.claim = BackfillClaim.earliest(self.capacity.ledger, job)
        self.capacity.ledger.claims.append(self.claim)
        shortage = self.capacity.refusal(job)
        return replace(
            shortage,
            scheduler=self.name,
            message=f"{shortage.message}; room is reserved for it as it comes free",
            figures={**shortage.figures, **self.figures()},
            topic="reserved",
        )

    def hold_back(self, what):
        reserved = self.claim.job.id
        message = f"it would use {what} that is reserved for job {reserved}"
        return Reason(self.name, "reservation", message, [reserved], self.figures(), what, True)

    def figures(self):
        return {"reserved_at": None if self.claim.start == NEVER else self.claim.start}
