"""Claims on nodes over time, as the ledger applies them to placement."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.snapshot import NEVER, Claim, Job, Request, Running


class LedgerClaim(Protocol):
    """Capacity that is kept from the jobs that would still be running when it is needed."""

    def conflicts_with(self, job: Job, start: float, /) -> bool:
        """Return whether the job, started then and run to its limit, would overlap the claim."""

    def spare(self, nodes: Iterable[FreeCapacity], request: Request, /) -> Iterator[FreeCapacity]:
        """Yield the nodes that a conflicting job may take all the same."""

    def note_start(self, started: Running, /) -> None:
        """Account for a job that has started while the claim stands."""


class FixedClaim(NamedTuple):
    """One of the snapshot's claims, which takes whole nodes."""

    claim: Claim

    def conflicts_with(self, job: Job, start: float) -> bool:
        claim = self.claim
        return job.id != claim.job_id and self.first_conflict(job) <= start < claim.end

    def first_conflict(self, job: Job) -> float:
        """Return the earliest start from which the job's limit would not end before the claim."""
        limit_s = job.time_limit_s
        return -NEVER if limit_s is None else self.claim.start - limit_s

    def spare(self, nodes: Iterable[FreeCapacity], request: Request) -> Iterator[FreeCapacity]:
        return (free for free in nodes if free.node.name not in self.claim.nodes)

    def note_start(self, started: Running) -> None:
        """Change nothing. Lapsing in mid-cycle would let later jobs pass those it set aside."""


FixedClaims = tuple[FixedClaim, ...]


def claimed_nodes(claims: Iterable[FixedClaim]) -> frozenset[str]:
    return frozenset[str]().union(*(each.claim.nodes for each in claims))
