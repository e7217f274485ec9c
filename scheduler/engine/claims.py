"""Claims on nodes over time, as the ledger applies them to placement."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from core.words import listed, moment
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
        return self.first_conflict(job) <= start < self.claim.end

    def first_conflict(self, job: Job) -> float:
        """Return the earliest start from which the job's limit would not end before the claim."""
        return max(self.claim.start - job.latest_end(0), self.claim.made_at)

    def spare(self, nodes: Iterable[FreeCapacity], request: Request) -> Iterator[FreeCapacity]:
        return (free for free in nodes if free.node.name not in self.claim.nodes)

    def note_start(self, started: Running) -> None:
        """Change nothing: it takes whole nodes, whatever runs on them."""


class OnlyOn(NamedTuple):
    """Keeps every job off all nodes but these."""

    nodes: frozenset[str]

    def conflicts_with(self, job: Job, start: float) -> bool:
        return True

    def spare(self, nodes: Iterable[FreeCapacity], request: Request) -> Iterator[FreeCapacity]:
        return (free for free in nodes if free.node.name in self.nodes)

    def note_start(self, started: Running) -> None:
        """Change nothing."""


FixedClaims = tuple[FixedClaim, ...]


def claimed_nodes(claims: Iterable[FixedClaim]) -> frozenset[str]:
    return frozenset[str]().union(*(each.claim.nodes for each in claims))


def claim_times(claims: Iterable[Claim], jobs: Collection[Job]) -> Iterator[float]:
    """Yield the times at which a claim begins to bar one of the jobs, or ends."""
    for claim in claims:
        yield claim.end
        yield from set(map(FixedClaim(claim).first_conflict, jobs if claim.is_window else ()))


def describe(claims: Sequence[Claim]) -> tuple[str, dict[str, object]]:
    """Return words that begin “kept for”, and the figures behind them."""
    start, end = min(each.start for each in claims), max(each.end for each in claims)
    times = {"from": start, "until": end}
    purposes = listed(list(dict.fromkeys(each.purpose for each in claims)))
    span = "".join(f" {word} {moment(at)}" for word, at in times.items() if abs(at) < NEVER)
    figures = {f"claimed_{word}": at if abs(at) < NEVER else None for word, at in times.items()}
    return f"kept for {purposes}{span}", {**figures}
