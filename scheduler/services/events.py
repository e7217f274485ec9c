"""The events of a job that are no move of its life cycle, such as a hold."""

from collections.abc import Iterable

from django.contrib.auth.models import User
from django.utils import timezone

from core import sql
from core.batches import batches
from scheduler.models import Cause, Event, EventKind, Job


def record(
    jobs: Iterable[Job],
    kind: EventKind,
    text: str,
    *,
    by: User | None = None,
    cause: Cause | None = None,
) -> None:
    """Give each of the jobs the same event."""
    common = {"at": timezone.now(), "kind": kind.value, "text": text, "cause": str(cause or "")}
    rows = [
        {"job_id": job.pk, "pool_id": job.pool_id, "try_number": job.try_number, **common}
        for job in jobs
    ]
    sql.insert_without_ids(Event, [row | {"by_id": by and by.pk} for row in rows])


def silence(job_ids: Iterable[int]) -> None:
    """Tell nobody of the jobs' events so far. Call it in the transaction that imports a past."""
    for some in batches(job_ids):
        Event.objects.filter(job__in=some).update(to_announce=False)
