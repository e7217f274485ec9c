"""Matching the profiles that Slurm's own plugin writes to their jobs."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from django.db.models import QuerySet

from core.batches import batches
from profiling.models import ProfileRun
from profiling.services import runs
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.models import Cluster, Job, JobState
from scheduler.queries import unix_accounts


def attach(cluster: Cluster, entries: Mapping[int, Entry]) -> None:
    """Tell the runs that Slurm's plugin has begun whose jobs they are. `entries` are by job id."""
    started = {entry.number: job_id for job_id, entry in entries.items() if entry.started_at}
    outcomes = {number: entries[job_id].state for number, job_id in started.items()}
    for run_id, number in list(runs.with_other_outcome(cluster.profile_names, outcomes)):
        job, entry = Job.objects.listed().get(pk=started[number]), entries[started[number]]
        runs.update_and_resummarise(
            run_id,
            scheduled_as=job.pk,
            name=job.name,
            user=job.owner.username if job.owner else entry.account,
            owner=job.owner,
            private=job.pool.private,
            nodes=entry.request.nodes,
            cpus=entry.request.cpus,
            memory_mb=entry.request.memory_mb or None,
            gpus=entry.request.gpus,
            time_limit_s=entry.time_limit_s,
            outcome=entry.state,
            started_at=datetime.fromtimestamp(entry.started_at or 0, UTC),
            finished_at=entry.ending.at and datetime.fromtimestamp(entry.ending.at, UTC),
        )


def mark_lost(job_ids: Collection[int], now: datetime) -> None:
    """End the profiles of jobs that Slurm stopped listing while they were active."""
    for some in batches(job_ids):
        unfinished = ProfileRun.objects.of_jobs(some).filter(finished_at=None)
        runs.update(unfinished, outcome=JobState.LOST, finished_at=now)


def change_owner(jobs: QuerySet[Job], owner_id: int | None, account: str) -> None:
    """Give the profiles of an account's jobs to another user, or to none."""
    name = unix_accounts.submitter(owner_id).name or account
    runs.update(ProfileRun.objects.of_jobs(jobs.values("pk")), owner=owner_id, user=name)


def protect_unmatched(cluster: Cluster) -> None:
    """Hide the profiles whose job is not known, if any of the cluster's pools is private."""
    private = cluster.pools.filter(private=True).exists()
    for name in cluster.profile_names:
        runs.set_cluster_privacy(name, private=private)
