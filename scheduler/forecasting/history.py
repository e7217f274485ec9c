"""A pool's past jobs, as a workload to replay."""

from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from scheduler import engine
from scheduler.engine.replay import Workload
from scheduler.forecasting.eligibility import eligible_times
from scheduler.models import Job, Pool
from scheduler.models.jobs import JobQuerySet
from scheduler.queries.snapshots.jobs import of_rows
from scheduler.queries.snapshots.pools import build_snapshot, claim_of

MAX_JOBS = 200_000


def finished_jobs(pool: Pool, days: int) -> JobQuerySet:
    since = timezone.now() - timedelta(days=days)
    ran = Job.objects.filter(pool=pool, started_at__isnull=False, finished_at__isnull=False)
    return ran.filter(queued_since__gte=since)


def workload(pool: Pool, days: int) -> tuple[Workload, dict[int, float]]:
    """Return the past jobs on today's nodes and rules, and when each job really started."""
    latest = finished_jobs(pool, days).order_by("-id")[:MAX_JOBS]
    starts, run_times = {}, {}
    for pk, start, end in latest.values_list("pk", "started_at", "finished_at"):
        if start and end:
            starts[pk], run_times[pk] = start.timestamp(), (end - start).total_seconds()

    past = [job for job in of_rows(latest) if job.id in starts]
    eligible = eligible_times(past, starts)

    def as_replayed(job: engine.Job) -> engine.Job:
        """Loosen its conditions. It did run, so whatever it waited for had only to end."""
        left = tuple(n for n in job.after.jobs if n in starts) if job.after else ()
        return job._replace(
            after=engine.After(left, "any") if left else None,
            dataset="",
            held=False,
            not_before=max(job.not_before or 0, eligible.get(job.id, 0)) or None,
        )

    jobs = sorted(map(as_replayed, past), key=lambda job: (job.submitted_at, job.id))
    today = build_snapshot(pool, timezone.now(), jobs)
    sound = {"drained": False, "clearing": False, "suspect": False, "foreign_gpus": frozenset()}
    windows = pool.maintenance_windows.not_over(timezone.now() - timedelta(days=days))
    machine = replace(
        today,
        nodes=[node._replace(live=True, **sound) for node in today.nodes],  # type: ignore[arg-type]
        claims=[
            claim_of(each, today.nodes)._replace(made_at=each.created_at.timestamp())
            for each in windows
        ],
        queue=(),
        awaited={},
        barred={},
        shares={user: engine.Share(share.weight) for user, share in today.shares.items()},
    )
    notes = [f"Only the latest {MAX_JOBS:,} jobs are replayed."] if len(starts) == MAX_JOBS else []
    return Workload(machine, jobs, run_times, notes=notes), starts
