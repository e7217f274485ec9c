"""The jobs that hold a pool's resources."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from core.batches import batches
from scheduler import engine
from scheduler.models import Attempt, Job, Pool
from scheduler.models.states import REQUEUING
from scheduler.queries.snapshots.jobs import JobReader, json_list, read_rows

AttemptIds = tuple[int, ...]


class RunningCache:
    """A job is read again only if its attempts change, or it has been forgotten."""

    def __init__(self, reader: JobReader | None = None) -> None:
        self._reader = reader or JobReader()
        self._attempt_ids: dict[int, AttemptIds] = {}
        self._running: dict[int, engine.Running] = {}

    def read(self, pool: Pool, changed: Collection[int] | None = None) -> list[engine.Running]:
        """Return the jobs, by id. If only `changed` can differ, no others are read."""
        holders = pool.kind.holders(pool)
        if not pool.kind.places_jobs:  # An outside system starts and requeues under one attempt.
            self._attempt_ids, self._running, changed = {}, {}, None
        if changed is None:
            found = _attempt_ids([holders])
            self._update({**self._attempt_ids, **found}, found)
        else:
            self._update(changed, _attempt_ids(holders.filter(job__in=n) for n in batches(changed)))
        return list(map(self._running.__getitem__, sorted(self._running)))

    def forget(self, job_ids: Iterable[int]) -> None:
        for job_id in job_ids:
            if self._running.pop(job_id, None):
                del self._attempt_ids[job_id]

    def _update(self, job_ids: Iterable[int], found: Mapping[int, AttemptIds]) -> None:
        differing = [pk for pk in job_ids if found.get(pk) != self._attempt_ids.get(pk)]
        self.forget(differing)
        for some in batches(filter(found.__contains__, differing)):
            for each in self._read_jobs({job_id: found[job_id] for job_id in some}):
                self._running[each.job.id] = each
                self._attempt_ids[each.job.id] = found[each.job.id]

    def _read_jobs(self, attempt_ids: Mapping[int, AttemptIds]) -> Iterator[engine.Running]:
        of_job = ("job__started_at", "job__final", "job__cancel_requested")
        columns = ("pk", "node_name", "gpu_list", "stop_cause", "stop_by", *of_job)
        with_text = Attempt.objects.annotate(gpu_list=Cast("gpus", TextField()))
        rows = with_text.filter(job__in=list(attempt_ids)).values_list(*columns, named=True)
        attempts = {row.pk: row for row in rows}
        for job in self._reader.convert(read_rows(Job.objects.filter(pk__in=list(attempt_ids)))):
            if parts := [attempts[pk] for pk in attempt_ids[job.id] if pk in attempts]:
                placements = [engine.Placement(p.node_name, json_list(p.gpu_list)) for p in parts]
                # Without a start, it adds nothing to fair share. That is right for a job that waits
                # in an outside system, and for one that turned up after it was charged for good.
                started_at = None if parts[0].job__final else parts[0].job__started_at
                timestamp = started_at.timestamp() if started_at else None
                stop_by = (first := parts[0]).stop_by and first.stop_by.timestamp()
                requeues = first.stop_cause in REQUEUING and not first.job__cancel_requested
                yield engine.Running(job, placements, timestamp, stop_by, requeues)


def _attempt_ids(parts: Iterable[QuerySet[Attempt]]) -> dict[int, AttemptIds]:
    found: defaultdict[int, AttemptIds] = defaultdict(tuple)
    for attempts in parts:
        for job_id, pk in sorted(attempts.values_list("job_id", "pk")):
            found[job_id] += (pk,)
    return dict(found)
