"""What the scheduler tells of its jobs. This app never looks at them itself."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import F

from core.batches import batches
from profiling.models import RUNNING, Arrival, PrivateCluster, ProfileRun, ProfileRunQuerySet
from profiling.series.digests import window_of


class Start(NamedTuple):
    job: int
    name: str
    user: str
    nodes: int
    cpus: int
    memory_mb: int | None
    gpus: int
    time_limit_s: int | None
    sluid: str


class Access(NamedTuple):
    owner_id: int | None = None
    private: bool = False


def begin(
    starts: Iterable[Start], *, at: datetime, cluster: str = "", access: Mapping[int, Access] = {}
) -> None:
    cluster = cluster or settings.SHUNTER_CLUSTER
    ProfileRun.objects.bulk_create(
        (
            ProfileRun(
                cluster=cluster,
                outcome=RUNNING,
                started_at=at,
                **start._asdict(),
                **access.get(start.job, Access())._asdict(),
            )
            for start in starts
        ),
        update_conflicts=True,
        unique_fields=["job", "cluster"],
        update_fields=[*Start._fields[1:], "outcome", "started_at", "finished_at", "private"],
    )


def conclude(job: int, outcome: str, *, at: datetime | None, cluster: str = "") -> None:
    run = ProfileRun.objects.filter(cluster=cluster or settings.SHUNTER_CLUSTER, job=job)
    run.update(outcome=outcome, finished_at=at)


def withdraw(job: int) -> None:
    """The job went back to the queue without having run."""
    ProfileRun.objects.of_own_job(job).delete()


def untold(clusters: Collection[str], outcomes: Mapping[int, str]) -> Iterator[tuple[int, int]]:
    """The runs that Slurm's samples have begun and that lack their job's outcome: id and job."""
    for some in batches(outcomes):
        found = ProfileRun.objects.filter(cluster__in=clusters, job__in=some)
        rows = found.values_list("pk", "job", "outcome")
        yield from ((pk, job) for pk, job, outcome in rows if outcome != outcomes[job])


@transaction.atomic
def tell(run_id: int, **facts: Any) -> None:
    """Its summary is then made again, since waste is reckoned against the request."""
    run = ProfileRun.objects.filter(pk=run_id)
    run.update(revision=F("revision") + 1, **facts)
    if last_sample := run.values_list("last_sample", flat=True).first():
        Arrival.objects.create(run_id=run_id, start=window_of(last_sample))


def change(runs: ProfileRunQuerySet, **facts: Any) -> None:
    """For facts on which no summary rests."""
    runs.update(**facts)


def guard(cluster: str, *, private: bool) -> None:
    """For the runs of which the scheduler has said nothing, and may never."""
    if private != PrivateCluster.objects.filter(name=cluster).exists():
        record = PrivateCluster(cluster)
        (record.save if private else record.delete)()
        ProfileRun.objects.filter(cluster=cluster, scheduled_as=None).update(private=private)
