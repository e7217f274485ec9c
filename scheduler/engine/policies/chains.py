"""Which plugins make up a pool's chain, and in what order."""

from collections.abc import Iterable, Sequence

from scheduler.engine.chain import Chain
from scheduler.engine.plugins.access import AccessScheduler
from scheduler.engine.plugins.array import ArrayScheduler
from scheduler.engine.plugins.begin import BeginScheduler
from scheduler.engine.plugins.capacity import CapacityScheduler
from scheduler.engine.plugins.dataset import DatasetScheduler
from scheduler.engine.plugins.dependency import DependencyScheduler
from scheduler.engine.plugins.fair_share import FairShareScheduler
from scheduler.engine.plugins.fit import FitScheduler
from scheduler.engine.plugins.hold import HoldScheduler
from scheduler.engine.plugins.quota import QuotaScheduler
from scheduler.engine.plugins.window import WindowScheduler
from scheduler.engine.policies.backfill import BackfillScheduler
from scheduler.engine.policies.base import Policy
from scheduler.engine.policies.fcfs import FcfsScheduler
from scheduler.engine.policies.strict import PriorityScheduler
from scheduler.engine.protocol import Plugin

POLICIES: dict[str, type[Policy]] = {
    "strict": PriorityScheduler,
    "backfill": BackfillScheduler,
    "fcfs": FcfsScheduler,
}


def admission(*, places: bool = True) -> list[Plugin]:
    """The plugins that judge a job by itself, and so can answer as it is submitted."""
    fit = [FitScheduler()] if places else []
    return [AccessScheduler(), HoldScheduler(), *fit, DatasetScheduler(), BeginScheduler()]


class PoolChain(Chain):
    def __init__(self, policy: str, site_plugins: Iterable[Plugin] = ()) -> None:
        theirs, limits = list(site_plugins), (ArrayScheduler(), QuotaScheduler())
        capacity, shares = CapacityScheduler(), FairShareScheduler()
        self.policy = POLICIES[policy](capacity, shares, limits)
        # A filter may want to see the whole queue, which a policy's walk would not show it.
        self.may_walk = not Chain(theirs).has_filter
        # The policy comes after every plugin that drops jobs, so that those jobs block nobody.
        ours = [*admission(), DependencyScheduler(), *limits]
        super().__init__([*ours, *theirs, shares, self.policy, capacity], policy)


class HandoverChain(Chain):
    """Decides which jobs go to an outside system next. That system places them."""

    def __init__(
        self, system: str, window: int, waiting: Sequence[int], site_plugins: Iterable[Plugin]
    ) -> None:
        shares, limits = FairShareScheduler(), (ArrayScheduler(), QuotaScheduler())
        self.policy = PriorityScheduler(CapacityScheduler(), shares, limits)
        ours = [*admission(places=False), DependencyScheduler(), *limits]
        last: list[Plugin] = [shares, self.policy, WindowScheduler(system, window, waiting)]
        super().__init__([*ours, *site_plugins, *last], system.lower())


class SlurmChain(HandoverChain):
    def __init__(self, window: int, waiting: Sequence[int], site_plugins: Iterable[Plugin]) -> None:
        super().__init__("Slurm", window, waiting, site_plugins)
