"""What a replay changes of its pool besides the policy. Each change is tried by itself."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.core.exceptions import ValidationError

from core.services.runs import RunFailed
from core.words import counted
from scheduler.engine import variations
from scheduler.engine.replay import Workload
from scheduler.models import Policy, Pool, Replay
from scheduler.models.forecasts import PreemptionChange, QuotaChange
from scheduler.queries import snapshots

DEFAULT_MORE_NODES = (1, 2, 4)
MAX_MORE_NODES, MAX_COUNTS = 1000, 6
QUOTA_FACTORS = {QuotaChange.HALVED: 0.5, QuotaChange.DOUBLED: 2, QuotaChange.NONE: None}


def base_policy(pool: Pool) -> str:
    """Return the policy that changes are tried under. Backfill is the nearest to Slurm's own."""
    return pool.policy if pool.kind.places_jobs else Policy.BACKFILL.value


def choose(
    run: Replay,
    node: str,
    more_nodes: Sequence[int],
    quotas: Sequence[str],
    preemption: Sequence[str],
) -> None:
    """Check the changes, and put them on the unsaved run."""
    run.node, run.more_nodes = (
        node,
        sorted(set(more_nodes or DEFAULT_MORE_NODES * bool(node)) - {0}),
    )
    run.quotas, run.preemption = list(dict.fromkeys(quotas)), list(dict.fromkeys(preemption))
    if not run.has_changes:
        return
    if not run.pool:
        raise ValidationError("Only a pool's history has nodes, quotas and preemption to vary.")
    if run.quotas and not run.pool.quotas.exists():
        raise ValidationError({"quotas": f"{run.pool} has no quota."})
    if run.more_nodes:
        _check_nodes(run.pool, node, run.more_nodes)


def workloads(run: Replay, workload: Workload) -> Iterator[tuple[dict[str, Any], Workload]]:
    """Yield each changed workload, with the keys that name the change in its row."""
    model = next((each for each in workload.machine.nodes if each.name == run.node), None)
    for count in run.more_nodes:
        if model is None:
            raise RunFailed(f"The node {run.node} has been removed.")
        words = counted(abs(count), "more node" if count > 0 else "fewer node")
        changed = variations.with_more_nodes(workload, model, count)
        yield {"change": words, "more_nodes": count}, changed
    for quotas in map(QuotaChange, run.quotas):
        changed = variations.with_quotas_times(workload, QUOTA_FACTORS[quotas])
        yield {"change": quotas.label}, changed
    for kind in map(PreemptionChange, run.preemption):
        is_on, of_any = kind != PreemptionChange.OFF, kind == PreemptionChange.ALL
        yield {"change": kind.label}, variations.with_preemption(workload, is_on, of_any)


def _check_nodes(pool: Pool, name: str, counts: Sequence[int]) -> None:
    nodes = snapshots.nodes(pool)
    if (model := next((node for node in nodes if node.name == name), None)) is None:
        raise ValidationError({"node": f"Name one of the nodes of {pool}."})
    if len(counts) > MAX_COUNTS or max(counts) > MAX_MORE_NODES:
        message = f"Give at most {MAX_COUNTS} numbers, none over {MAX_MORE_NODES:,}."
        raise ValidationError({"more_nodes": message})
    if -min(counts) > (existing := len(variations.alike(nodes, model))):
        message = f"{pool} has only {counted(existing, 'node')} like {name} to take away."
        raise ValidationError({"more_nodes": message})
