"""Which of a plan's starts still hold when it commits. Only what they use is checked."""

import math
from collections.abc import Collection, Mapping, Sequence, Set

from core.batches import batches
from scheduler import engine
from scheduler.engine.words import RESOURCES
from scheduler.executors.protocol import Starts
from scheduler.models import Pool
from scheduler.queries import access, snapshots


def valid_starts(
    pool: Pool,
    snapshot: engine.Snapshot,
    queue: Mapping[int, engine.Job],
    planned: Starts,
    changed_jobs: Set[int],
    changed_nodes: Set[str],
) -> Starts:
    """Return the starts to make. The caller holds the pool's lock.

    A job that has left the queue, or is now set aside, loses only its own start. One that must be
    planned again may still outrank those after it, so they all wait for the next cycle.
    """
    if not planned:
        return {}
    jobs = {job_id: queue[job_id] for job_id in planned}
    edited = snapshots.still_queued(pool, changed_jobs & jobs.keys())
    barred = access.barred(pool, {job.owner for job in jobs.values()})
    caps = snapshots.array_caps(jobs.values())
    used = {each.node for placements in planned.values() for each in placements}
    nodes = _usable_nodes(pool, snapshot, touched := used & changed_nodes)

    starts: dict[int, Sequence[engine.Placement]] = {}
    for job_id, placements in planned.items():
        job = jobs[job_id]
        now = edited.get(job_id) if job_id in changed_jobs else job
        if now is None or now.held or job.owner in barred:
            continue
        names = [each.node for each in placements if each.node in touched]
        array = job.array or 0
        if (
            now._replace(name=job.name) != job
            or not all(name in nodes and nodes[name].accepts(job.request) for name in names)
            or caps.get(array, math.inf) < snapshot.array_caps.get(array, math.inf)
        ):
            break
        starts[job_id] = placements
    return starts


def _usable_nodes(
    pool: Pool, snapshot: engine.Snapshot, names: Collection[str]
) -> dict[str, engine.Node]:
    """Read the nodes again, and return those that still offer all that the plan counted on."""
    if not names:
        return {}
    planned_on = {node.name: node for node in snapshot.nodes}
    known = {(each.job.id, place.node) for each in snapshot.running for place in each.placements}
    usable = {}
    for some in batches(names):
        # A node that has returned may have brought a lost job back with it.
        holders = pool.kind.holders(pool).filter(node_name__in=some).values_list("job", "node_name")
        crowded = {name for _, name in set(holders) - known}
        for node in snapshots.nodes(pool, pool.nodes.filter(name__in=some)):
            before = planned_on[node.name]
            has_shrunk = any(getattr(node, r) < getattr(before, r) for r in RESOURCES)
            if node.available and not has_shrunk and node.name not in crowded:
                usable[node.name] = node
    return usable
