"""What passes between jobs and their profiles."""

from collections.abc import Collection
from datetime import datetime
from itertools import islice

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Q

from core.batches import batches
from profiling import ceilings
from profiling.models import ProfileRun
from profiling.series import advice, sluid
from profiling.services import runs, summaries
from scheduler.models import Job, JobState, Pool

RECENT_JOBS = 1000
COLUMNS = (
    *("pk", "name", "owner", "owner__username", "pool__private"),
    *("nodes", "cpus", "memory_mb", "gpus", "time_limit_s", "try_number"),
)


def begin(job_ids: Collection[int], now: datetime) -> dict[int, str]:
    """Open a profile for each starting job that is sampled. Returns every job's SLUID."""
    sluids = sluid.for_jobs(job_ids, cluster=settings.SHUNTER_CLUSTER, now=now.timestamp())
    profiled = Job.objects.exclude(profile_interval_s=None).values_list(*COLUMNS, named=True)
    jobs = [row for some in batches(job_ids) for row in profiled.filter(pk__in=some)]
    runs.count_ended_tries([job.pk for job in jobs if job.try_number > 1])
    starts = (
        runs.JobStart(
            job=job.pk,
            name=job.name,
            user=job.owner__username,
            nodes=job.nodes,
            cpus=job.cpus,
            memory_mb=job.memory_mb,
            gpus=job.gpus,
            time_limit_s=job.time_limit_s,
            sluid=sluids[job.pk],
        )
        for job in jobs
    )
    runs.begin(
        starts, at=now, access={j.pk: runs.Visibility(j.owner, j.pool__private) for j in jobs}
    )
    return sluids


def follow_privacy(pool: Pool) -> None:
    runs.update(ProfileRun.objects.of_jobs(pool.jobs.values("pk")), private=pool.private)


def of(job: Job, viewer: User | None = None) -> ProfileRun | None:
    """Return its profile, up to date with the samples so far. Of several, that of the last try."""
    summaries.catch_up(found := ProfileRun.objects.of_jobs([job.pk]))
    return (found.seen_by(viewer) if viewer else found).with_steps_and_gaps().first()


@ceilings.register
def ceiling(job_id: int) -> advice.Ceiling:
    """Return the most that the job could ask for in its pool. A node that is down counts."""
    if (job := Job.objects.select_related("pool").filter(pk=job_id).first()) is None:
        return advice.Ceiling()
    nodes = job.pool.nodes.filter(memory_mb__gt=0).order_by("-memory_mb")
    fitting = nodes.filter(cpus__gte=job.cpus, gpus__gte=job.gpus)
    rows = fitting.values_list("memory_mb", "labels", "reported_labels")
    sizes = (size for size, given, reported in rows if {*given, *reported} >= set(job.labels))
    largest = list(islice(sizes, job.nodes)) or nodes.values_list("memory_mb", flat=True)[:1]
    return advice.Ceiling(min(largest, default=None), job.pool.max_time_limit_s)


def advised_request(job: Job) -> dict[str, int]:
    return advice.better_request(run.advice) if (run := of(job)) else {}


def advised_for_similar(job: Job) -> dict[str, int]:
    """Return the advice for its owner's last recent job with the same name and command."""
    ended = Job.objects.filter(owner=job.owner_id, state=JobState.SUCCEEDED)
    recent = ended.order_by("-id").values("pk")[:RECENT_JOBS]
    same_command = Q(script=None, command=job.command) | Q(script__command=job.command)
    alike = Job.objects.filter(same_command, pk__in=recent, name=job.name)
    return advised_request(last) if (last := alike.order_by("id").last()) else {}
