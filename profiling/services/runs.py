"""What the scheduler tells of its jobs. This app never looks at them itself."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from django.conf import settings

from profiling.models import RUNNING, ProfileRun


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


def begin(starts: Iterable[Start], *, at: datetime, cluster: str = "") -> None:
    cluster = cluster or settings.SHUNTER_CLUSTER
    ProfileRun.objects.bulk_create(
        (
            ProfileRun(cluster=cluster, outcome=RUNNING, started_at=at, **start._asdict())
            for start in starts
        ),
        update_conflicts=True,
        unique_fields=["job", "cluster"],
        update_fields=[*Start._fields[1:], "outcome", "started_at", "finished_at"],
    )


def conclude(job: int, outcome: str, *, at: datetime | None, cluster: str = "") -> None:
    run = ProfileRun.objects.filter(cluster=cluster or settings.SHUNTER_CLUSTER, job=job)
    run.update(outcome=outcome, finished_at=at)


def withdraw(job: int) -> None:
    """The job went back to the queue without having run."""
    ProfileRun.objects.of_own_job(job).delete()
