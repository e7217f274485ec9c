"""Who holds what on each node, indexed for wording shortages, and kept from cycle to cycle."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter

from scheduler.engine.free_capacity import FreeCapacity
from scheduler.engine.ledger import Ledger, differences
from scheduler.engine.snapshot import Running, node_kind

Resources = tuple[str, ...]


class Occupancy:
    """It serves the ledgers of one list of nodes."""

    def __init__(self) -> None:
        self._running: dict[int, Running] = {}
        self._free: dict[str, FreeCapacity] = {}
        self._jobs: defaultdict[str, dict[int, Running]] = defaultdict(dict)
        self._alike: defaultdict[object, list[FreeCapacity]] = defaultdict(list)
        self._holders: defaultdict[Resources, dict[str, list[int]]] = defaultdict(dict)

    def catch_up(self, ledger: Ledger) -> None:
        ended, started = differences(self._running, ledger.running)
        for each in ended:
            for name, _ in each.placements:
                self._jobs[name].pop(each.job.id, None)
        for each in started:
            for name, _ in each.placements:
                self._jobs[name][each.job.id] = each
        touched = {name for each in (*ended, *started) for name, _ in each.placements}
        for name in touched & ledger.free.keys() if self._free else ledger.free:
            self._update(ledger.free[name])
        self._running = ledger.running.copy()

    def alike(self) -> Iterable[list[FreeCapacity]]:
        """Return the nodes, in groups of one kind with the same amounts free."""
        return self._alike.values()

    def held(self, node: str, resource: str) -> dict[int, int]:
        """Return how much of the resource each job holds on the node, largest first."""
        held = sorted(
            (-getattr(each.job.request, resource) * _parts_on(node, each), job_id)
            for job_id, each in self._jobs[node].items()
        )
        return {job_id: -negated for negated, job_id in held if negated}

    def holders(self, nodes: list[str], resources: Resources) -> Iterator[int]:
        """Yield, node by node, the jobs that hold any of the resources."""
        known = self._holders[resources]
        for node in set(nodes).difference(known):
            known[node] = [job_id for each in resources for job_id in self.held(node, each)]
        return chain.from_iterable(map(known.__getitem__, nodes))

    def _update(self, free: FreeCapacity) -> None:
        name = free.node.name
        if before := self._free.get(name):
            self._alike[key := _likeness(before)].remove(before)
            if not self._alike[key]:
                del self._alike[key]
            for known in self._holders.values():
                known.pop(name, None)
        self._free[name] = free
        insort(self._alike[_likeness(free)], free, key=attrgetter("position"))


def _parts_on(node: str, running: Running) -> int:
    return sum(name == node for name, _ in running.placements) if running.job.request.packs else 1


def _likeness(free: FreeCapacity) -> object:
    return free.cpus, free.memory_mb, free.gpus, node_kind(free.node)
