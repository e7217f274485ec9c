"""A pool's topology, as the engine needs it."""

from functools import lru_cache

from scheduler.engine.switches import Switch, Switches
from scheduler.models import Pool
from topology.fabric.model import Kind
from topology.models import Revision


def revision_of(pool: Pool) -> Revision | None:
    if pool.topology_id is None:
        return None
    return Revision.objects.filter(topology=pool.topology_id).order_by("number").last()


def switches_of(pool: Pool) -> Switches | None:
    revision = revision_of(pool)
    return _switches(revision, revision.created_at) if revision else None


@lru_cache(maxsize=8)
def _switches(revision: Revision, _created_at: object) -> Switches | None:
    """Convert a revision. Blocks, rings and tori have no children, so each stands by itself."""
    network = revision.network()
    if network.document.in_effect.kind is Kind.FLAT:
        return None
    forest, below = network.forest, dict[int, frozenset[str]]()
    for number in forest.levels:  # The lowest first.
        lower = (below[child] for child in forest.children[number])
        below[number] = frozenset(forest.nodes[number]).union(*lower)
    return Switches(
        [
            Switch(group.name, forest.levels[n], below[n], tuple(forest.children[n]))
            if n in below
            else Switch(group.name, 0, frozenset())
            for n, group in enumerate(forest.switches)
        ]
    )
