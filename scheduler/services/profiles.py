"""What passes between jobs and their profiles."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet

from core.batches import batches
from profiling.models import ProfileRun
from profiling.series import advice, sluid
from profiling.series.schema import Series
from profiling.services import runs, summaries
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.models import Cluster, Job, JobState, Node, Pool
from scheduler.queries import accounts

RECENT_JOBS = 1000
TOLD = ("pk", "name", "owner__username", "nodes", "cpus", "memory_mb", "gpus", "time_limit_s")
ACCESS = ("owner", "pool__private")


def sluids_for(job_ids: Collection[int], now: datetime) -> dict[int, str]:
    return sluid.for_jobs(job_ids, cluster=settings.SHUNTER_CLUSTER, now=now.timestamp())


def begin(sluids: dict[int, str], now: datetime) -> None:
    profiled = Job.objects.exclude(profile_interval_s=None).values_list(*TOLD, *ACCESS)
    found = [row for some in batches(sluids) for row in profiled.filter(pk__in=some)]
    starts = (runs.Start._make([*row[: len(TOLD)], sluids[row[0]]]) for row in found)
    runs.begin(starts, at=now, access={row[0]: runs.Access(*row[len(TOLD) :]) for row in found})


def attach(cluster: Cluster, entries: Mapping[int, Entry]) -> None:
    """Tell the runs that Slurm's plugin has begun whose jobs they are. `entries` are by job id."""
    started = {entry.number: job_id for job_id, entry in entries.items() if entry.started_at}
    outcomes = {number: entries[job_id].state for number, job_id in started.items()}
    for run_id, number in list(runs.untold(cluster.profile_names, outcomes)):
        job, entry = Job.objects.listed().get(pk=started[number]), entries[started[number]]
        nodes, cpus, memory_mb, gpus = entry.request[:4]
        runs.tell(
            run_id,
            scheduled_as=job.pk,
            name=job.name,
            user=job.owner.username if job.owner else entry.account,
            owner=job.owner,
            private=job.pool.private,
            nodes=nodes,
            cpus=cpus,
            memory_mb=memory_mb or None,
            gpus=gpus,
            time_limit_s=entry.time_limit_s,
            outcome=entry.state,
            started_at=datetime.fromtimestamp(entry.started_at or 0, UTC),
            finished_at=entry.ending.at and datetime.fromtimestamp(entry.ending.at, UTC),
        )


def give_up(job_ids: Collection[int], now: datetime) -> None:
    """Slurm has stopped listing these jobs while they were active."""
    for some in batches(job_ids):
        going = ProfileRun.objects.of_jobs(some).filter(finished_at=None)
        runs.change(going, outcome=JobState.LOST, finished_at=now)


def hand_over(jobs: QuerySet[Job], owner_id: int | None, account: str) -> None:
    """These jobs of an account now belong to another user, or to none."""
    name = accounts.submitter(owner_id).name or account
    runs.change(ProfileRun.objects.of_jobs(jobs.values("pk")), owner=owner_id, user=name)


def follow_privacy(pool: Pool) -> None:
    runs.change(ProfileRun.objects.of_jobs(pool.jobs.values("pk")), private=pool.private)
    if pool.cluster:
        guard(pool.cluster)


def guard(cluster: Cluster) -> None:
    """A run whose job is not known could be of any of the cluster's pools."""
    private = cluster.pools.filter(private=True).exists()
    for name in cluster.profile_names:
        runs.guard(name, private=private)


def follow(job: Job) -> None:
    """After a job that has started changes its state."""
    if not job.is_queued:
        runs.conclude(job.pk, job.state, at=job.finished_at)
    elif job.try_number == 1:
        runs.withdraw(job.pk)


def of(job: Job, viewer: User | None = None) -> ProfileRun | None:
    """Up to date with the samples that have come. In Slurm, each try has its own: the last."""
    summaries.catch_up(found := ProfileRun.objects.of_jobs([job.pk]))
    return (found.seen_by(viewer) if viewer else found).in_full().first()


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
    def default_cluster(self) -> str:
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
