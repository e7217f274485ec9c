from dataclasses import replace

from core.words import listed
from scheduler.engine.claims import FixedClaims, claimed_nodes
from scheduler.engine.plugins.capacity import CapacityScheduler
from scheduler.engine.plugins.fit import FitScheduler
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import NEVER, Job, Request, Snapshot


class ClaimScheduler:
    """Sets a job aside while claims leave it too few nodes, so that shorter jobs can pass it."""

    name = "ClaimScheduler"

    def __init__(self, capacity: CapacityScheduler) -> None:
        self._capacity = capacity

    def refresh(self, snapshot: Snapshot) -> None:
        self.has_nothing_to_check = not snapshot.claims
        self._fit_without: dict[FixedClaims, FitScheduler] = {}
        self._verdicts: dict[tuple[Request, FixedClaims], Reason | None] = {}

    def follow(self, snapshot: Snapshot, started: object, ended: object) -> None:
        """Keep the verdicts, which depend on the nodes and claims but not on what runs."""

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        if not (claims := self._capacity.ledger.fixed_claims_against(job, snapshot.now)):
            return None
        if (key := (job.request, claims)) not in self._verdicts:
            fits = self._fit(snapshot, claims).prefilter(snapshot, job) is None
            self._verdicts[key] = None if fits else self._reason(snapshot, job.request, claims)
        return self._verdicts[key]

    def _fit(self, snapshot: Snapshot, claims: FixedClaims) -> FitScheduler:
        """Return a FitScheduler for the pool without the claimed nodes."""
        if claims not in self._fit_without:
            claimed = claimed_nodes(claims)
            unclaimed = [node for node in snapshot.nodes if node.name not in claimed]
            self._fit_without[claims] = FitScheduler()
            self._fit_without[claims].refresh(replace(snapshot, nodes=unclaimed))
        return self._fit_without[claims]

    def _reason(self, snapshot: Snapshot, request: Request, claims: FixedClaims) -> Reason:
        suitable = {node.name for node in snapshot.nodes if node.available and node.suits(request)}
        in_the_way = [each.claim for each in claims if each.claim.nodes & suitable]
        purposes = listed(list(dict.fromkeys(claim.purpose for claim in in_the_way)))
        message = f"the nodes that it needs are kept for {purposes} before it would have ended"
        end = max(claim.end for claim in in_the_way)
        figures = {
            "claimed_from": min(claim.start for claim in in_the_way),
            "claimed_until": None if end == NEVER else end,
        }
        blockers = [claim.job_id for claim in in_the_way if claim.job_id is not None]
        return Reason(self.name, "claimed", message, blockers, figures)
