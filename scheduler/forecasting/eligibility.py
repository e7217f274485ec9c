"""When past jobs became eligible: the time before which no policy could have started them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from core.batches import batches
from core.models import RunState
from datasets.models import Check
from scheduler import engine
from scheduler.models import Event, EventKind, Job

Moments = Iterator[tuple[int, datetime | None]]
"""Jobs' ids, each with a time until which something held the job back."""


def eligible_times(jobs: Sequence[engine.Job], starts: Mapping[int, float]) -> dict[int, float]:
    """Return the time for each job that was held back by something that a replay leaves out."""
    found: dict[int, float] = {}
    for moments in (_own(list(starts)), _dependencies(jobs, starts), _datasets(jobs, starts)):
        for job_id, moment in moments:
            if moment and moment.timestamp() <= starts[job_id]:
                found[job_id] = max(found.get(job_id, 0), moment.timestamp())
    return found


def _own(job_ids: list[int]) -> Moments:
    """Yield releases, earlier tries and changes. A replay knows a job only as it last was."""
    events = Event.objects.filter(kind__in=[EventKind.RELEASED, EventKind.REQUEUED]).order_by()
    edited = Job.objects.filter(edited_at__isnull=False)
    for some in batches(job_ids):
        yield from events.filter(job__in=some).values_list("job", "at")
        yield from edited.filter(pk__in=some).values_list("pk", "edited_at")


def _dependencies(jobs: Sequence[engine.Job], starts: Mapping[int, float]) -> Moments:
    """Yield the endings of awaited jobs that are not replayed, such as those of another pool."""
    outside = {job.id: set(job.after.jobs).difference(starts) for job in jobs if job.after}
    ends: dict[int, datetime | None] = {}
    for some in batches(set[int]().union(*outside.values())):
        ends.update(Job.objects.filter(pk__in=some).values_list("pk", "finished_at"))
    for job_id, awaited in outside.items():
        yield from ((job_id, ends.get(each)) for each in awaited)


def _datasets(jobs: Sequence[engine.Job], starts: Mapping[int, float]) -> Moments:
    """Yield when each job's dataset last became passed before the job started."""
    names = {job.dataset for job in jobs if job.dataset}
    checks = Check.objects.filter(dataset__name__in=names, state=RunState.DONE).order_by("heard_at")
    became_passed, passed_version = defaultdict[str, list[datetime]](list), dict[str, int | None]()
    for name, version, passed, at in checks.values_list(
        "dataset__name", "version", "result__passed", "heard_at"
    ):
        if passed and passed_version.get(name) != version:
            became_passed[name].append(at)
        passed_version[name] = version if passed else None
    for job in jobs:
        times = became_passed.get(job.dataset, [])
        if count := bisect_right(times, starts[job.id], key=datetime.timestamp):
            yield job.id, times[count - 1]
