from dataclasses import replace

from scheduler.engine.claims import FixedClaims, claimed_nodes, describe
from scheduler.engine.plugins.capacity import CapacityScheduler
from scheduler.engine.plugins.fit import FitScheduler
from scheduler.engine.protocol import Reason
from scheduler.engine.snapshot import Job, Request, Snapshot


class MaintenanceScheduler:
    """Sets a job aside while windows leave it too few nodes, so that shorter jobs can pass it."""

    name = "MaintenanceScheduler"

    def __init__(self, capacity: CapacityScheduler) -> None:
        self._capacity = capacity

    def refresh(self, snapshot: Snapshot) -> None:
        self.has_nothing_to_check = not any(claim.is_window for claim in snapshot.claims)
        self._fit_without: dict[FixedClaims, FitScheduler] = {}
        self._verdicts: dict[tuple[Request, bool, FixedClaims], Reason | None] = {}

    def follow(self, snapshot: Snapshot, started: object, ended: object) -> None:
        """Keep the verdicts, which depend on the nodes and windows but not on what runs."""

    def prefilter(self, snapshot: Snapshot, job: Job) -> Reason | None:
        if not (windows := self._capacity.ledger.windows_against(job)):
            return None
        if (key := (job.request, job.time_limit_s is None, windows)) not in self._verdicts:
            fits = self._fit(snapshot, windows).prefilter(snapshot, job) is None
            self._verdicts[key] = None if fits else self._reason(snapshot, job, windows)
        return self._verdicts[key]

    def _fit(self, snapshot: Snapshot, windows: FixedClaims) -> FitScheduler:
        """Return a FitScheduler for the pool without the windows' nodes."""
        if windows not in self._fit_without:
            claimed = claimed_nodes(windows)
            unclaimed = [node for node in snapshot.nodes if node.name not in claimed]
            self._fit_without[windows] = FitScheduler()
            self._fit_without[windows].refresh(replace(snapshot, nodes=unclaimed))
        return self._fit_without[windows]

    def _reason(self, snapshot: Snapshot, job: Job, windows: FixedClaims) -> Reason:
        suitable = {n.name for n in snapshot.nodes if n.available and n.suits(job.request)}
        in_the_way = [each.claim for each in windows if each.claim.nodes & suitable]
        words, figures = describe(in_the_way)
        why = "it has no time limit" if job.time_limit_s is None else "its limit does not end first"
        message = f"the nodes that it needs are {words}, and {why}"
        return Reason(self.name, "maintenance", message, figures=figures)
