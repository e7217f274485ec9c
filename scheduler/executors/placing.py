"""The base of the executors for which Shunter chooses each job's nodes."""

from collections.abc import Sequence
from datetime import datetime
from typing import ClassVar
from uuid import uuid4

from django.db.models import QuerySet

from core import sql
from core.batches import batches
from scheduler import engine
from scheduler.engine.policies import PoolChain
from scheduler.executors.protocol import Executor, Starts
from scheduler.models import Attempt, Node, Pool
from scheduler.services import lifecycle, profiles
from scheduler.services.lifecycle import Change, Move
from topology.fabric.hostlist import fold


class PlacingExecutor(Executor):
    """A start makes an attempt on each of the job's nodes. A subclass sees to their ending."""

    places_jobs = True
    settings: ClassVar[tuple[str, ...]] = ("policy", "guard_s")
    start_verb: ClassVar[str] = "Started"

    def chain(self, pool: Pool, site_plugins: Sequence[engine.Plugin]) -> PoolChain:
        return PoolChain(pool.policy, site_plugins)

    def holders(self, pool: Pool) -> QuerySet[Attempt]:
        return Attempt.objects.open().current().filter(node__pool=pool)

    def start(self, pool: Pool, starts: Starts, now: datetime) -> None:
        changes = [
            Change(job_id, f"{self.start_verb} on {_hostlist(placements)}", now)
            for job_id, placements in starts.items()
        ]
        jobs = lifecycle.apply(Move.START, changes)
        names = {each.node for placements in starts.values() for each in placements}
        nodes = {n.name: n for some in batches(names) for n in pool.nodes.filter(name__in=some)}
        sluids = profiles.begin(starts, now) if self.has_profiles else {}
        attempts = [
            {
                "key": uuid4(),
                "job_id": job_id,
                "sluid": sluids.get(job_id, ""),
                "try_number": jobs[job_id].try_number,
                "started_at": now,
                "rank": rank,
                "node_id": nodes[placement.node].pk,
                "node_name": placement.node,
                "gpus": list(placement.gpus),
            }
            for job_id, placements in starts.items()
            for rank, placement in enumerate(placements)
        ]
        sql.insert_without_ids(Attempt, attempts)
        self.notify_nodes(list(nodes.values()))

    def notify_nodes(self, nodes: Sequence[Node]) -> None:
        """Have the nodes told, after commit, that they have new attempts."""


def _hostlist(placements: Sequence[engine.Placement]) -> str:
    return fold(dict.fromkeys(each.node for each in placements))  # Pods may share a node.
