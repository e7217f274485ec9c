from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from core.words import counted
from scheduler.engine.protocol import NO_REASON_ASIDE, Aside, Reservation
from scheduler.engine.snapshot import Job, Quota, Request, Running, Snapshot

NOUNS = {"jobs": "job", "cpus": "CPU", "gpus": "GPU"}

Verdicts = dict[str, dict[tuple[Request, bool], Aside | None]]
"""Cached answers: by owner, then by request and whether a reason was wanted."""


@dataclass(eq=False, slots=True)
class _Account:
    """What runs under one quota. Under the default quota, each user has one of their own."""

    quota: Quota
    holder: str
    running: dict[int, Request] = field(default_factory=dict)
    used: dict[str, int] = field(default_factory=lambda: dict.fromkeys(NOUNS, 0))

    def charge(self, job: Job) -> None:
        self.running[job.id] = job.request
        for resource, amount in _needs(job.request).items():
            self.used[resource] += amount

    def release(self, job: Job) -> None:
        for resource, amount in _needs(self.running.pop(job.id)).items():
            self.used[resource] -= amount

    def has_space_for(self, request: Request, after: Request) -> bool:
        """Return whether the request would be within the quota once `after` has started."""
        taken = _needs(after)
        return all(
            self.used[resource] + taken[resource] + needs <= most
            for resource, needs in _needs(request).items()
            if needs and (most := getattr(self.quota, resource)) is not None
        )

    def overrun(self, request: Request) -> str | None:
        """Return a resource of which the request would take too much, if there is one."""
        over = None
        for resource, needs in _needs(request).items():
            if needs and (most := getattr(self.quota, resource)) is not None:
                if needs > most:
                    return resource
                if self.used[resource] + needs > most:
                    over = over or resource
        return over


class QuotaScheduler:
    """Sets a job aside while it would take its owner, or a group, past a quota."""

    name = "QuotaScheduler"

    def refresh(self, snapshot: Snapshot) -> None:
        self._quotas, self.has_nothing_to_check = snapshot.quotas, not snapshot.quotas
        self._exempts_preemptible = snapshot.pool.preemptible_beyond_quota
        self._groups = [_Account(q, f"the group {q.group}") for q in self._quotas if q.group]
        self._accounts: dict[str, list[_Account]] = {}
        self._verdicts: Verdicts = defaultdict(dict)
        for each in snapshot.running if self._quotas else ():
            self._charge(each.job)

    def follow(self, snapshot: Snapshot, started: object, ended: Sequence[Running]) -> None:
        for each in ended if self._quotas else ():
            self._release(each.job)
            self._forget(each.job.owner)

    def leaves_enough(self, job: Job, *, for_job: Job) -> bool:
        charged = self._charged_to(job)
        shared = (account for account in self._charged_to(for_job) if account in charged)
        return all(account.has_space_for(for_job.request, job.request) for account in shared)

    def prefilter(self, snapshot: Snapshot, job: Job) -> Aside | None:
        if job.preemptible and self._exempts_preemptible:
            return None
        known = self._verdicts[job.owner]
        if (key := (job.request, snapshot.explain)) not in known:
            known[key] = self._judge(snapshot, job)
        return known[key]

    def reserve(self, snapshot: Snapshot, job: Job) -> Aside | Reservation | None:
        if not self._charged_to(job):
            return None
        if refusal := self.prefilter(snapshot, job):
            return refusal
        self._charge(job)
        return Reservation(partial(self._undo, job, self._forget(job.owner)))

    def _undo(self, job: Job, earlier: Verdicts) -> None:
        self._release(job)
        self._forget(job.owner)
        self._verdicts |= earlier

    def _forget(self, owner: str) -> Verdicts:
        """Drop, and return, the verdicts on everyone who shares a quota with the owner."""
        peers = {owner}.union(*(account.quota.members for account in self._accounts_of(owner)))
        return {user: self._verdicts.pop(user) for user in peers if user in self._verdicts}

    def _judge(self, snapshot: Snapshot, job: Job) -> Aside | None:
        for account in self._accounts_of(job.owner):
            if resource := account.overrun(job.request):
                return (
                    self._reason(snapshot, account, resource, job)
                    if snapshot.explain
                    else NO_REASON_ASIDE
                )
        return None

    def _reason(self, snapshot: Snapshot, account: _Account, resource: str, job: Job) -> Aside:
        needs, most = _needs(job.request)[resource], getattr(account.quota, resource)
        used, noun = account.used[resource], NOUNS[resource]
        figures = {"resource": resource, "needs": needs, "used": used, "quota": most}
        anonymous = "one of its owner's groups" if account.quota.group else "its owner"
        holder = anonymous if snapshot.pool.private else account.holder or "work with no owner"
        message = f"{holder} has a quota of {counted(most, noun)} at once"
        if needs > most:
            message += f", and it alone needs {needs:,}"
            return Aside(self.name, "quota", message, (), figures)
        message += f", with {used:,} {'running' if resource == 'jobs' else 'in use'}"
        message += "" if resource == "jobs" else f", and it needs {needs:,} more"
        holders = [
            n for n, request in account.running.items() if resource != "gpus" or request.gpus
        ]
        topic = str((account.holder, resource, needs))
        return Aside(self.name, "quota", message, holders, figures, topic)

    def _accounts_of(self, owner: str) -> list[_Account]:
        if owner not in self._accounts:
            personal = {quota.user: quota for quota in self._quotas if not quota.group}
            own = personal.get(owner) or personal.get("")
            groups = [account for account in self._groups if owner in account.quota.members]
            self._accounts[owner] = [_Account(own, owner), *groups] if own else groups
        return self._accounts[owner]

    def _charged_to(self, job: Job) -> list[_Account]:
        return [] if job.preemptible and self._exempts_preemptible else self._accounts_of(job.owner)

    def _charge(self, job: Job) -> None:
        for account in self._charged_to(job):
            account.charge(job)

    def _release(self, job: Job) -> None:
        for account in self._charged_to(job):
            account.release(job)


def beyond_quota(snapshot: Snapshot, running: Iterable[Running]) -> set[int]:
    """Return the preemptible jobs that do not fit in their quotas. The oldest are counted first."""
    if not (snapshot.quotas and snapshot.pool.preemptible_beyond_quota):
        return set()
    earlier = [each for each in running if (each.started_at or 0) < snapshot.now]
    rules = snapshot.pool._replace(preemptible_beyond_quota=False)
    firm = [each for each in earlier if not each.job.preemptible]
    quotas, strictly = QuotaScheduler(), replace(snapshot, pool=rules, running=firm, explain=False)
    quotas.refresh(strictly)
    loose = sorted((r.started_at, r.job.id, r.job) for r in earlier if r.job.preemptible)
    return {pk for _, pk, job in loose if isinstance(quotas.reserve(strictly, job), Aside)}


def _needs(request: Request) -> dict[str, int]:
    return {"jobs": 1, "cpus": request.nodes * request.cpus, "gpus": request.nodes * request.gpus}
