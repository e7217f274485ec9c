"""Which jobs and maintenance windows get in each other's way."""

from datetime import datetime, timedelta

from scheduler.models import Attempt, Job, MaintenanceWindow


def overlapping_jobs(window: MaintenanceWindow) -> list[int]:
    """Return the running jobs on its nodes whose limit does not end before it starts."""
    if window.is_over:
        return []
    holders = Attempt.objects.open().current().filter(node__pool=window.pool_id)
    times = ("job__started_at", "job__time_limit_s", "job__grace_s")
    rows = holders.filter(job__in=Job.objects.running()).values_list("job", "node_name", *times)
    return sorted(
        {
            job_id
            for job_id, node, started_at, limit_s, grace_s in rows
            if window.covers(node) and _reaches(window.starts_at, started_at, limit_s, grace_s)
        }
    )


def windows_in_the_way(job: Job, time_limit_s: int | None) -> list[MaintenanceWindow]:
    """Return the windows into which a running job would run with that limit."""
    nodes = [each.node_name for each in job.placement]
    return [
        window
        for window in job.pool.maintenance_windows.not_over()
        if any(map(window.covers, nodes))
        and _reaches(window.starts_at, job.started_at, time_limit_s, job.grace_s)
    ]


def _reaches(
    moment: datetime, started_at: datetime | None, limit_s: int | None, grace_s: int | None
) -> bool:
    if started_at is None or limit_s is None:
        return True
    return started_at + timedelta(seconds=limit_s + (grace_s or 0)) >= moment
