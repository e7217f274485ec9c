"""What those who watch a pool or a job are told of it. See core/feeds.py."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import Max

from core.batches import batches
from core.secrets import digest
from scheduler.models import Job, Pool
from shunter.common.stamps import JobStamp

EVERY_POOL = 0


def of_pools(ids: Collection[int]) -> dict[int, str]:
    """Stamp each pool, and all together.

    Whatever happens in a pool adds to its change log, and the next cycle raises its version.
    """
    columns = ("pk", "version", "forecast__made_at", "cluster__seen_at")
    rows = list(Pool.objects.values_list(*columns).annotate(Max("changes__pk")).order_by("pk"))
    stamps = {row[0]: _digest(row) for row in rows if row[0] in ids}
    return stamps | {EVERY_POOL: _digest(rows)}


def of_jobs(ids: Collection[int]) -> dict[int, JobStamp]:
    columns = ("state", "final", "try_number", "reason__code")
    statuses = {}
    output: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for some in batches(ids):
        jobs = Job.objects.filter(pk__in=some).order_by("attempts__pk")
        rows = jobs.values_list("pk", "attempts__pk", "attempts__output_size", *columns)
        for job_id, attempt_id, size, *statuses[job_id] in rows:
            output[job_id] += [(attempt_id, size)] if attempt_id else []
    return {
        job_id: JobStamp(status=_digest([status, len(output[job_id])]), output=output[job_id])
        for job_id, status in statuses.items()
    }


def _digest(columns: object) -> str:
    return digest(repr(columns))[:16]
