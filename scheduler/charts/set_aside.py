"""The jobs that wait for a dependency, a quota or an array's cap, and their blockers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db.models import Min

from scheduler.models import Job, Reason
from scheduler.queries.queue_counts import QueueGroup

LABELS = {
    "dependency": "Dependency",
    "dependency_never": "Never met",
    "quota": "Quota",
    "array": "Array's cap",
}
MAX_WAITS = 4
MAX_BLOCKERS = 3


class WaitingGroup(NamedTuple):
    """The jobs that share one reason, and so have the same blockers."""

    label: str
    code: str
    first: Job
    job_count: int
    blockers: Sequence[Job]
    """The first few. A job that exceeds a quota by itself has none."""
    blocker_count: int


class SetAside(NamedTuple):
    waits: Sequence[WaitingGroup] = ()
    left_out: int = 0
    """How many such jobs are in none of the waits."""


def set_aside(viewer: User, groups: Sequence[QueueGroup]) -> SetAside:
    """Return the waits to draw, in a fixed number of queries."""
    counts: Counter[int] = Counter()
    by_code: defaultdict[str, dict[int, None]] = defaultdict(dict)
    for group in sorted(groups, key=lambda group: group.oldest):
        if group.reason_id and group.code in LABELS and not group.in_line:
            counts[group.reason_id] += group.jobs
            by_code[group.code][group.reason_id] = None
    if not counts:
        return SetAside()
    # The codes take turns, so that many dependencies cannot hide a quota.
    in_turn = chain.from_iterable(zip_longest(*(by_code[code] for code in LABELS)))
    chosen = list(filter(None, in_turn))[:MAX_WAITS]

    reasons = Reason.objects.defer(*Reason.LONG_FIELDS).in_bulk(chosen)
    waiting = Job.objects.filter(reason__in=chosen).values_list("reason")
    first_ids = dict(waiting.annotate(Min("pk")))
    blocker_ids = {pk: _blocker_ids(reason)[:MAX_BLOCKERS] for pk, reason in reasons.items()}
    wanted = {*first_ids.values(), *chain.from_iterable(blocker_ids.values())}
    jobs = Job.objects.listed().seen_by(viewer).in_bulk(wanted)

    waits = [
        WaitingGroup(
            LABELS[code],
            code,
            jobs[first_ids[pk]],
            counts[pk],
            [jobs[job_id] for job_id in blocker_ids[pk] if job_id in jobs],
            reasons[pk].blocked_by_count,
        )
        for code in LABELS
        for pk in chosen
        # A cycle may have emptied or deleted a reason meanwhile.
        if pk in by_code[code] and pk in reasons and first_ids.get(pk) in jobs
    ]
    return SetAside(waits, counts.total() - sum(counts[pk] for pk in chosen))


def _blocker_ids(reason: Reason) -> list[int]:
    """A dependency that can never be met has no blockers, but names the job that ruled it out."""
    culprit = reason.figures.get("job") if reason.code == "dependency_never" else None
    return [culprit] if culprit else list(reason.blocked_by)
