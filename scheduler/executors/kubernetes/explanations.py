"""Why each object waits, written where `kubectl describe` shows it: an annotation and an Event."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from django.utils import timezone

from core.words import listed, moment
from scheduler.executors.kubernetes import intake
from scheduler.executors.kubernetes.client import Refused
from scheduler.executors.kubernetes.formats import manifests
from scheduler.executors.kubernetes.formats.names import EVENTS
from scheduler.executors.kubernetes.formats.objects import Workload
from scheduler.executors.kubernetes.runs import Context
from scheduler.models import ACTIVE, Attempt, Forecast, JobState, KubernetesObject, Pool, Reason
from topology.fabric.hostlist import fold

log = logging.getLogger(__name__)

OBJECTS_PER_ROUND = 10
MIN_INTERVAL_S = 15
"""Between two explanations of one kind on one object."""
MAX_BLOCKERS = 3
MAX_LENGTH = 1000
FAR_AHEAD_S = 100 * 365 * 86_400


class Explanation(NamedTuple):
    job: int
    kind: str
    """The Event's reason."""
    words: str
    is_warning: bool = False


class Explainer:
    """Writes a bounded number in each round, and only where the words have changed."""

    def __init__(self) -> None:
        self._written: dict[str, tuple[float, Explanation]] = {}

    def write_some(self, context: Context) -> None:
        workloads, wanted = context.state.workloads, dict(_of_pool(context.pool))
        self._written = {uid: each for uid, each in self._written.items() if uid in wanted}
        due = [
            uid for uid in wanted if uid in workloads and self._is_due(workloads[uid], wanted[uid])
        ]
        # News first, then whichever has gone longest without. Ties keep the queue's order.
        due.sort(key=lambda uid: (wanted[uid].kind == "Waiting", self._written.get(uid, [0])[0]))
        for uid in due[:OBJECTS_PER_ROUND]:
            self._written[uid] = time.monotonic(), wanted[uid]
            _write(context, workloads[uid], wanted[uid])

    def _is_due(self, workload: Workload, wanted: Explanation) -> bool:
        if workload.is_deleted or workload.explained == (str(wanted.job), wanted.words):
            return False
        at, last = self._written.get(workload.uid, (0, None))
        return not last or last.kind != wanted.kind or time.monotonic() > at + MIN_INTERVAL_S


def _write(context: Context, about: Workload, said: Explanation) -> None:
    """The annotation comes last, since it is what tells a later round that both are written."""
    now = timezone.now()
    event = manifests.event(about, said.kind, said.words, at=now, is_warning=said.is_warning)
    try:
        context.client.create(EVENTS.path(about.namespace), event)
        context.client.patch(about.path, manifests.explanation(about, said.job, said.words))
    except Refused as refusal:
        (log.debug if refusal.status in (404, 409) else log.warning)("%s: %s", about, refusal)


def _of_pool(pool: Pool) -> Iterator[tuple[str, Explanation]]:
    """Yield each object's UID and explanation, in the queue's order."""
    followed = KubernetesObject.objects.filter(pool=pool, followed=True, job__state__in=ACTIVE)
    in_order = followed.order_by("-job__effective_priority", "job__queued_since", "pk")
    columns = ("pk", "uid", "kind", "namespace", "name", "unqueued", "problem", "warnings", "stuck")
    rows = list(in_order.values_list(*columns, "job__state", "job__reason", named=True))
    names = {} if pool.private else {r.pk: f" ({r.kind} {r.namespace}/{r.name})" for r in rows}
    reasons = pool.reasons.only("pool", "message", "blocked_by", "blocked_by_count")
    waits = {reason.pk: _wait(reason, names) for reason in reasons}
    starts, nodes = _expected_starts(pool), _nodes(pool)
    for row in rows:
        if row.job__state == JobState.RUNNING:
            said = _of_running(row, f"job {row.pk} in {pool}", fold(sorted(nodes[row.pk])))
        elif row.problem:
            said = Explanation(row.pk, "Invalid", f"It cannot be admitted: {row.problem}.", True)
        elif row.job__reason in waits:
            words = (
                f"Job {row.pk} waits in {pool}: {waits[row.job__reason]}{starts.get(row.pk, '')}"
            )
            said = Explanation(row.pk, "Waiting", words)
        else:
            continue
        words = said.words + (row.warnings and f" {row.warnings}.")
        yield row.uid, said._replace(words=words[:MAX_LENGTH])


def _of_running(row: Any, job: str, nodes: str) -> Explanation:
    if row.unqueued:
        return Explanation(row.pk, "NotQueued", f"{intake.UNQUEUED}. It counts as {job}.", True)
    if row.stuck:
        words = f"Admitted as {job}, but a pod cannot start: {row.stuck.rstrip('.')}."
        return Explanation(row.pk, "Stuck", words, True)
    return Explanation(row.pk, "Admitted", f"Admitted as {job}, on {nodes}.")


def _wait(reason: Reason, names: Mapping[int, str]) -> str:
    blockers = [f"job {pk}{names.get(pk, '')}" for pk in reason.blocked_by[:MAX_BLOCKERS]]
    if more := reason.blocked_by_count - len(blockers):
        blockers.append(f"{more:,} more")
    blocked = f" Blocked by {listed(blockers, max_items=MAX_BLOCKERS + 1)}." if blockers else ""
    return f"{reason.message}.{blocked}"


def _expected_starts(pool: Pool) -> dict[int, str]:
    """Give times to the minute and by the clock, so that the words keep while the queue does."""
    forecast, now = Forecast.objects.filter(pool=pool).defer("notes").first(), time.time()
    return {
        int(pk): f" Expected to start at {moment(start // 60 * 60)}, if jobs run to their limits."
        for pk, start in (forecast.starts if forecast else {}).items()
        if now < start < now + FAR_AHEAD_S
    }


def _nodes(pool: Pool) -> defaultdict[int, set[str]]:
    nodes = defaultdict(set)
    for job_id, name in (
        Attempt.objects.open().filter(node__pool=pool).values_list("job", "node_name")
    ):
        nodes[job_id].add(name)
    return nodes
