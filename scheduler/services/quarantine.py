"""Draining the nodes on which jobs keep failing while the same kinds succeed elsewhere."""

from collections.abc import Sequence
from contextlib import suppress

from django.db import transaction
from django.utils import timezone

from core.errors import Conflict
from core.words import listed
from scheduler.models import Attempt, Event, EventKind, JobState, Node, Pool
from scheduler.queries import failures
from scheduler.services import nodes
from scheduler.services.locks import lock_pools

MAX_SUSPECTS = 4
"""One success reviews no more than these, since a failing array can make every node suspect."""
AT_THE_CAP = "Not quarantined"


def review_after_commit(pool: Pool, ended: Sequence[Attempt]) -> None:
    """Have the nodes reviewed that these endings say something about, once they are committed.

    Call it before the pool is woken, so that the next cycle finds the outcome. The review has
    transactions of its own, because it locks nodes and the caller may hold the pool's lock.
    """
    if pool.quarantine and ended:
        transaction.on_commit(lambda: review_endings(pool, ended), robust=True)


def review_endings(pool: Pool, ended: Sequence[Attempt]) -> None:
    """Review the nodes on which these failed and, if any succeeded, the pool's suspects."""
    if not pool.quarantine:
        return
    failed = {each.node_id for each in ended if failures.has_failed(each)}
    succeeded = {each.node_id for each in ended if each.outcome == JobState.SUCCEEDED}
    in_service = pool.nodes.filter(drained=False)
    due = list(in_service.filter(pk__in=failed))
    if succeeded:
        suspects = in_service.filter(suspect=True).exclude(pk__in=failed).order_by("?")
        # A success on a suspect clears it, so those go first.
        ids = sorted(suspects.values_list("pk", flat=True), key=lambda pk: pk not in succeeded)
        due += in_service.filter(pk__in=ids[: max(MAX_SUSPECTS, len(succeeded))])
    for node in due:
        _review(node)


def _review(node: Node) -> None:
    """Clear the node, mark it as suspect, or quarantine it, as its latest jobs say."""
    with suppress(Conflict), nodes.locked(node) as node:
        if node.drained or not node.pool.quarantine:
            return
        verdict = failures.judge(node, node.pool, timezone.now())
        if verdict.streak and not node.suspect:
            why = f"it is chosen last, since {_jobs(verdict.streak)} failed on it in a row"
            nodes.record(node, EventKind.NODE_CHANGED, why, suspect=True)
        elif node.suspect and not verdict.streak:
            why = "it is no longer chosen last"
            nodes.record(node, EventKind.NODE_CHANGED, why, suspect=False)
        if verdict.failed:
            _quarantine(node, verdict)


def _quarantine(node: Node, verdict: failures.Verdict) -> None:
    """Drain the node, or say once that the pool is at its cap."""
    evidence = (
        f"{_jobs(verdict.failed)} failed on it in a row, while the same kinds did well elsewhere "
        f"({_jobs(verdict.witnesses)})"
    )
    pool = lock_pools(node.pool_id)[node.pool_id]  # Or two reviews could both take the last place.
    with_this_one = pool.nodes.filter(quarantined=True).count() + 1
    if 100 * with_this_one <= pool.quarantine_max_percent * pool.nodes.count():
        nodes.take_out(node, f"Quarantined: {evidence}", quarantined=True)
    elif not str(node.events.last()).startswith(AT_THE_CAP):
        cap = f"at most {pool.quarantine_max_percent}% of the pool's nodes may be"
        text = f"{AT_THE_CAP}, since {cap}. But {evidence}"
        Event.objects.create(node=node, pool=pool, kind=EventKind.WARNED, text=text)


def _jobs(job_ids: Sequence[int]) -> str:
    return listed([f"job {pk}" for pk in job_ids], max_items=5)
