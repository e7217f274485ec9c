"""What the policies have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import filterfalse, takewhile
from typing import NamedTuple, Protocol

from scheduler.engine.offers import Offers
from scheduler.engine.protocol import Prefilters, Reason, Reserves
from scheduler.engine.snapshot import NEVER, Job, Request, Running, Snapshot

Ask = Callable[[Job], Reason | None]
"""Returns why a site's plugin refuses a job in `reserve`, if one does."""

Reasons = dict[int, Reason | None]
"""By job id. None stands for a job that nothing seems to stop any more."""


class Stop(NamedTuple):
    """Where a policy stopped: at the job that holds others back."""

    job: Job
    reserved_at: float = NEVER
    """When backfill has promised to start it."""


class Placer(Reserves, Protocol):
    """The last plugin of a chain, which hands out the pool's capacity."""

    def has_capacity(self, request: Request, /) -> bool:
        """Return whether any job with this request could have a place."""

    def can_place(self, job: Job, /) -> bool: ...

    def refusal(self, job: Job, /) -> Reason | None:
        """Return why the job does not fit, or None if it would but for the policy."""


class Limit(Prefilters, Protocol):
    """A plugin that bounds what may run at once: a quota, or an array's cap."""

    has_nothing_to_check: bool

    def leaves_enough(self, job: Job, *, for_job: Job) -> bool:
        """Return whether `for_job` would still be within the limit if `job` started."""


class Policy(ABC):
    """Says who may pass a job that has to wait."""

    name: str
    held_back_code: str
    """The reason code of the jobs that this policy keeps behind another."""
    reserves_ahead = False
    """Whether a job's time limit can decide if it starts."""
    orders_by_run_time = False
    """Whether a pool under it has `short_first` set."""

    def __init__(self, placer: Placer, limits: Sequence[Limit]) -> None:
        self.placer, self._limits = placer, limits

    def refresh(self, snapshot: Snapshot) -> None:
        self.limits = [limit for limit in self._limits if not limit.has_nothing_to_check]

    def follow(self, snapshot: Snapshot, started: object, ended: Sequence[Running]) -> None:  # noqa: B027
        """Take note of a simulation's step. Most policies keep nothing between cycles."""

    @abstractmethod
    def decide(self, queue: "QueuePass") -> Stop | None:
        """Go once through the queue and start what may start. Return None if none is held back."""

    @abstractmethod
    def explain(
        self, snapshot: Snapshot, jobs: Sequence[Job], stop: Stop | None, ask: Ask
    ) -> Reasons:
        """Say why each of the jobs, which are in order, still waits. Change nothing."""

    def own_reasons(self, jobs: Iterable[Job], ask: Ask) -> Reasons:
        """Explain jobs that no other job holds back: a plugin refuses them, or they do not fit."""
        refusal = self.placer.refusal
        return {job.id: ask(job) or refusal(job) for job in jobs}


class QueuePass:
    """One pass through a queue, in order. Each method goes on from where the last one ended.

    Given the queue's distinct `requests`, it skips the jobs that have no chance, which is what
    makes simulations quick. Without them it offers every job.
    """

    __slots__ = ("_jobs", "_policy", "_requests", "offers")

    def __init__(
        self,
        policy: Policy,
        offers: Offers,
        jobs: Iterable[Job],
        requests: Collection[Request] | None = None,
    ) -> None:
        self._policy, self.offers, self._jobs, self._requests = policy, offers, iter(jobs), requests

    def start_until_blocked(self) -> Job | None:
        """Start jobs until one has to wait and keeps its place, and return that one."""
        return next(filterfalse(self.offers.offer, self._within_limits(self._jobs)), None)

    def candidates(self, as_long_as: Callable[[Job], bool] | None = None) -> Iterator[Job]:
        """Yield the remaining jobs that are worth offering, each as its turn comes."""
        jobs = self._jobs if self._requests is None else self._with_capacity(self._requests)
        if as_long_as:
            jobs = takewhile(as_long_as, jobs)
        jobs = self._within_limits(jobs)
        return jobs if self._requests is None else filter(self._policy.placer.can_place, jobs)

    def _within_limits(self, jobs: Iterator[Job]) -> Iterator[Job]:
        # A forecast meets the same jobs over their quota at each step, and this check is cheap.
        for limit in self._policy.limits:
            jobs = filterfalse(partial(limit.prefilter, self.offers.snapshot), jobs)
        return jobs

    def _with_capacity(self, requests: Iterable[Request]) -> Iterator[Job]:
        """Yield the jobs whose request fits, and end as soon as no request does."""
        has_capacity, starts = self._policy.placer.has_capacity, self.offers.starts
        # For each request that may fit, how many jobs had started when it last did.
        if not (fitted_at := dict.fromkeys(filter(has_capacity, requests), len(starts))):
            return
        for job in self._jobs:
            if job.request not in fitted_at:
                continue
            if fitted_at[job.request] == len(starts):
                yield job
            elif has_capacity(job.request):
                fitted_at[job.request] = len(starts)
                yield job
            else:
                del fitted_at[job.request]
                if not fitted_at:
                    return


def split_at(stop: Stop | None, jobs: Sequence[Job]) -> tuple[Sequence[Job], Sequence[Job]]:
    """Return the jobs up to and including the one that the policy stopped at, and those behind."""
    end = jobs.index(stop.job) + 1 if stop and stop.job in jobs else len(jobs)
    return jobs[:end], jobs[end:]
