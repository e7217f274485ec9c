"""Which plugins make up a pool's chain, and in what order."""

from collections.abc import Iterable, Sequence

from scheduler.engine.chain import Chain
from scheduler.engine.classes import Distinctions
from scheduler.engine.plugins.access import AccessScheduler
from scheduler.engine.plugins.array import ArrayScheduler
from scheduler.engine.plugins.begin import BeginScheduler
from scheduler.engine.plugins.capacity import CapacityScheduler
from scheduler.engine.plugins.dataset import DatasetScheduler
from scheduler.engine.plugins.dependency import DependencyScheduler
from scheduler.engine.plugins.fair_share import FairShareScheduler
from scheduler.engine.plugins.fit import FitScheduler
from scheduler.engine.plugins.hold import HoldScheduler
from scheduler.engine.plugins.maintenance import MaintenanceScheduler
from scheduler.engine.plugins.pause import PauseScheduler
from scheduler.engine.plugins.quota import QuotaScheduler
from scheduler.engine.plugins.window import WindowScheduler
from scheduler.engine.policies.backfill import BackfillScheduler
from scheduler.engine.policies.base import Placer, Policy
from scheduler.engine.policies.fcfs import FcfsScheduler
from scheduler.engine.policies.short_first import ShortFirstScheduler
from scheduler.engine.policies.strict import PriorityScheduler
from scheduler.engine.protocol import Plugin
from scheduler.engine.snapshot import Snapshot

POLICIES: dict[str, type[Policy]] = {
    "strict": PriorityScheduler,
    "backfill": BackfillScheduler,
    "fcfs": FcfsScheduler,
    "short_first": ShortFirstScheduler,
}


def admission(*, places: bool = True) -> list[Plugin]:
    """Return the plugins that judge a job by itself, and so can answer as it is submitted."""
    fit = [FitScheduler()] if places else []
    return [
        AccessScheduler(),
        HoldScheduler(),
        PauseScheduler(),
        *fit,
        DatasetScheduler(),
        BeginScheduler(),
    ]


class PolicyChain(Chain):
    """Rules that a job must pass, then a placer, with a policy that picks the jobs to offer."""

    def __init__(
        self,
        name: str,
        policy: type[Policy],
        placer: Placer,
        *,
        before_site: Iterable[Plugin],
        site: Iterable[Plugin],
        after_site: Iterable[Plugin] = (),
    ) -> None:
        site, limits = list(site), (ArrayScheduler(), QuotaScheduler())
        self.fair_share = FairShareScheduler()
        self.policy = policy(placer, limits)
        self._has_site_plugins = bool(site)
        self.has_filter = Chain(site).has_phase("filter")
        self.site_reserves = Chain(site).has_phase("reserve")
        rules = [*before_site, DependencyScheduler(), *limits, *site, *after_site]
        self.rules = Chain(rules, name)
        """The chain without its placer, which can be asked about a job without placing it."""
        super().__init__([*rules, self.fair_share, placer, self.policy], name)

    def distinctions(self, snapshot: Snapshot) -> Distinctions:
        """Return what this chain would tell the snapshot's jobs apart by."""
        has_windows = any(claim.is_window for claim in snapshot.claims)
        return Distinctions(
            owner=bool(snapshot.quotas or snapshot.barred or snapshot.pool.fair_share),
            time_limit=self.policy.reserves_ahead or has_windows or snapshot.pool.preemption,
            run_time=snapshot.pool.short_first,
            identity=self._has_site_plugins,
        )

    def refresh(self, snapshot: Snapshot) -> None:
        super().refresh(snapshot)
        self.rules.skip_idle_plugins()


class PoolChain(PolicyChain):
    """The chain of a pool whose jobs we place on nodes."""

    def __init__(self, policy: str, site_plugins: Iterable[Plugin] = ()) -> None:
        self.capacity = CapacityScheduler()
        super().__init__(
            policy,
            POLICIES[policy],
            self.capacity,
            before_site=admission(),
            site=site_plugins,
            after_site=[MaintenanceScheduler(self.capacity)],
        )


class HandoverChain(PolicyChain):
    """The chain of a pool whose jobs go to an outside system, which places them.

    At most `window` jobs may wait there, and `waiting` has the ids of those that do.
    """

    def __init__(
        self, system: str, window: int, waiting: Sequence[int], site_plugins: Iterable[Plugin]
    ) -> None:
        super().__init__(
            system.lower(),
            PriorityScheduler,
            WindowScheduler(system, window, waiting),
            before_site=admission(places=False),
            site=site_plugins,
        )
