"""Which plugins make up a pool's chain, and in what order."""

from collections.abc import Callable, Iterable

from scheduler.engine.chain import Chain
from scheduler.engine.plugins.capacity import CapacityScheduler
from scheduler.engine.plugins.dataset import DatasetScheduler
from scheduler.engine.plugins.fit import FitScheduler
from scheduler.engine.plugins.hold import HoldScheduler
from scheduler.engine.plugins.priority import PriorityScheduler
from scheduler.engine.protocol import Plugin

POLICIES: dict[str, Callable[[], Plugin]] = {"strict": PriorityScheduler}


def admission() -> list[Plugin]:
    """The plugins that judge a job by itself, and so can answer as it is submitted."""
    return [HoldScheduler(), FitScheduler(), DatasetScheduler()]


def chain_for(policy: str, site_plugins: Iterable[Plugin] = ()) -> Chain:
    # The policy comes after every plugin that drops jobs, so that those jobs block nobody.
    return Chain([*admission(), *site_plugins, POLICIES[policy](), CapacityScheduler()], policy)
