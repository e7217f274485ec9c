"""What passes between jobs and their profiles."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from django.conf import settings

from core.batches import batches
from profiling.models import ProfileRun
from profiling.series import advice, sluid
from profiling.series.schema import Series
from profiling.services import runs, summaries
from scheduler.models import Job, JobState, Node

RECENT_JOBS = 1000
TOLD = ("pk", "name", "owner__username", "nodes", "cpus", "memory_mb", "gpus", "time_limit_s")


def sluids_for(job_ids: Collection[int], now: datetime) -> dict[int, str]:
    return sluid.for_jobs(job_ids, cluster=settings.SHUNTER_CLUSTER, now=now.timestamp())


def begin(sluids: dict[int, str], now: datetime) -> None:
    profiled = Job.objects.exclude(profile_interval_s=None).values_list(*TOLD)
    found = (row for some in batches(sluids) for row in profiled.filter(pk__in=some))
    runs.begin((runs.Start._make([*row, sluids[row[0]]]) for row in found), at=now)


def follow(job: Job) -> None:
    """After a job that has started changes its state."""
    if not job.is_queued:
        runs.conclude(job.pk, job.state, at=job.finished_at)
    elif job.try_number == 1:
        runs.withdraw(job.pk)


def of(job: Job) -> ProfileRun | None:
    """Up to date with the samples that have come."""
    summaries.catch_up(run := ProfileRun.objects.of_own_job(job.pk))
    return run.in_full().first()


def advised_request(job: Job) -> dict[str, int]:
    return advice.better_request(run.advice) if (run := of(job)) else {}


def advised_for_the_like_of(job: Job) -> dict[str, int]:
    """From its owner's last job with the same name and command, if that was a recent one."""
    ended = Job.objects.filter(owner=job.owner_id, state=JobState.SUCCEEDED)
    recent = ended.order_by("-id").values("pk")[:RECENT_JOBS]
    alike = Job.objects.filter(pk__in=recent, name=job.name, command=job.command)
    return advised_request(last) if (last := alike.order_by("id").last()) else {}


@dataclass(frozen=True)
class NodeWriter:
    """A node may write the jobs that were placed on it. Their tags are the server's to set."""

    node: Node
    tries_again: ClassVar[bool] = True

    @property
    def usual_cluster(self) -> str:
        return str(settings.SHUNTER_CLUSTER)

    def admit(self, offered: Collection[Series]) -> dict[Series, Series | str]:
        attempts = self.node.attempts.values_list("job", "sluid", "job__owner__username")
        tags = {
            job: {"host": self.node.name, "sluid": sluid, "user": user}
            for some in batches({series.job for series in offered})
            for job, sluid, user in attempts.filter(job__in=some)
        }
        return {
            series: series._replace(**tags[series.job])  # type: ignore[arg-type]
            if series.cluster == settings.SHUNTER_CLUSTER and series.job in tags
            else f"job {series.job} of {series.cluster} was not placed on {self.node.name}"
            for series in offered
        }
