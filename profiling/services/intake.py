"""Stores incoming samples, whether they come from a node, from Slurm or from a file."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from core.batches import batches
from profiling import stores
from profiling.models import NODE_BUFFER_FULL, Arrival, Gap, PrivateCluster, ProfileRun
from profiling.series.digests import window_of
from profiling.series.lines import LineError, ParsedLines
from profiling.series.schema import Batch, JobKey, Series
from profiling.services.locks import write_locked
from profiling.services.writers import SampleWriter

GAP_MERGE_DISTANCE = timedelta(minutes=2)


@dataclass
class WriteResult:
    """What became of the lines of one write."""

    kept: int = 0
    dropped: int = 0
    forbidden: int = 0
    """How many of the dropped lines the writer had no right to write."""
    faults: list[LineError] = field(default_factory=list)
    run_ids: set[int] = field(default_factory=set)

    def drop(self, lines: list[int], cause: str) -> None:
        self.dropped += len(lines)
        self.faults.append(LineError(lines[0], cause))


def kept_from() -> int:
    """Return the time before which samples would already have expired."""
    days = settings.SHUNTER_SAMPLE_DAYS
    return int((timezone.now() - timedelta(days=min(days, 36_500))).timestamp()) if days else 0


def store(parsed: ParsedLines, writer: SampleWriter) -> WriteResult:
    """Store the good lines. Raises `stores.Unavailable` if the store can take none."""
    result = WriteResult(dropped=parsed.bad_lines, faults=list(parsed.faults))
    batch, lines = _authorised(parsed, writer, result)
    result.kept = sum(map(len, parsed.lines.values())) - result.forbidden
    if not batch:
        return result

    times: defaultdict[JobKey, set[int]] = defaultdict(set)
    for series, points in batch.items():
        times[series.key].update(points)
    run_ids = _run_ids({series.key: series for series in batch}, times)
    result.run_ids = set(run_ids.values())
    try:
        refused = stores.current().write(batch)
    except stores.Unavailable as error:
        for job in () if writer.resends_after_outage else times:
            _record_gap(job, min(times[job]), max(times[job]), str(error))
        raise
    finally:
        # After the write, or the summariser could consume these before the samples were there.
        _add_arrivals({run_id: times[job] for job, run_id in run_ids.items()})

    for job, cause in refused.items():
        _record_gap(job, min(times[job]), max(times[job]), cause)
        result.drop(sorted(lines[job]), f"some or all samples of job {job.job} were lost: {cause}")
        result.kept -= len(lines[job])
    for series, points in batch.items():
        for time in (time for time, fields in points.items() if "Skipped" in fields):
            seconds = min(max(int(points[time].get("Interval", 0)), 0), time)
            _record_gap(series.key, time - seconds, time, NODE_BUFFER_FULL)
    result.faults.sort()
    return result


def _authorised(
    parsed: ParsedLines, writer: SampleWriter, result: WriteResult
) -> tuple[Batch, dict[JobKey, list[int]]]:
    """Return the samples that the writer may write, and their line numbers by job."""
    left_out = {
        tag: "" for tag in ("sluid", "uid", "user") if tag not in settings.SHUNTER_PROFILE_TAGS
    }
    batch: Batch = {}
    lines: defaultdict[JobKey, list[int]] = defaultdict(list)
    for offered, verdict in writer.admit(parsed.batch).items():
        if isinstance(verdict, str):
            result.drop(parsed.lines[offered], verdict)
            result.forbidden += len(parsed.lines[offered])
            continue
        points = batch.setdefault(verdict._replace(**left_out), parsed.batch[offered])  # type: ignore[arg-type]
        if points is not parsed.batch[offered]:
            for time, fields in parsed.batch[offered].items():
                points.setdefault(time, {}).update(fields)
        lines[verdict.key] += parsed.lines[offered]
    return batch, lines


def _add_arrivals(times: Mapping[int, set[int]]) -> None:
    """Mark the windows that have new samples. `times` has the samples' times for each run id."""

    def insert(run_ids: list[int]) -> None:
        Arrival.objects.bulk_create(
            Arrival(run_id=run_id, start=start)
            for run_id in run_ids
            for start in set(map(window_of, times[run_id]))
        )

    if len(times) > 1:
        write_locked(times, insert)
        return
    # One run needs no lock, so the nodes of a wide job do not have to take turns.
    with suppress(IntegrityError):  # The scheduler has just discarded the run.
        insert(list(times))


def _run_ids(jobs: Mapping[JobKey, Series], times: Mapping[JobKey, set[int]]) -> dict[JobKey, int]:
    """Return the id of each job's run, creating those that are missing."""

    def stored() -> dict[JobKey, int]:
        return {
            JobKey(cluster, job): pk
            for chunk in batches({key.job for key in jobs})
            for pk, cluster, job in ProfileRun.objects.filter(job__in=chunk).values_list(
                "pk", "cluster", "job"
            )
            if (cluster, job) in jobs
        }

    if len(found := stored()) == len(jobs):
        return found
    private = set(PrivateCluster.objects.values_list("name", flat=True))
    new = [
        ProfileRun(
            **key._asdict(),
            sluid=jobs[key].sluid,
            user=jobs[key].user,
            private=key.cluster in private,
            started_at=_datetime(min(times[key])),
        )
        for key in sorted(jobs.keys() - found.keys())
    ]
    # An insert waits for any other of the same run. Other writers insert in this same order, but
    # the scheduler inserts its own cluster's runs in any order, so those go one at a time.
    ProfileRun.objects.bulk_create([run for run in new if not run.is_own], ignore_conflicts=True)
    for run in new:
        if run.is_own:
            ProfileRun.objects.bulk_create([run], ignore_conflicts=True)
    return stored()


@transaction.atomic
def _record_gap(job: JobKey, first: int, last: int, cause: str) -> None:
    """Record lost samples, extending a nearby gap with the same kind of cause.

    Only the start of the cause is compared, as InfluxDB's message differs from write to write.
    """
    run = ProfileRun.objects.filter(**job._asdict()).select_for_update(no_key=True)
    if not (run_id := run.values_list("pk", flat=True).first()):
        return  # The scheduler has just discarded it.
    start, end = _datetime(first), _datetime(last)
    near = {"end__gte": start - GAP_MERGE_DISTANCE, "start__lte": end + GAP_MERGE_DISTANCE}
    same_kind = Gap.objects.filter(run_id=run_id, cause__startswith=cause[:60], **near)
    if gap := same_kind.first():
        same_kind.filter(pk=gap.pk).update(start=min(gap.start, start), end=max(gap.end, end))
    else:
        Gap.objects.create(run_id=run_id, start=start, end=end, cause=cause)


def _datetime(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
