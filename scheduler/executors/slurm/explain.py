"""Storing why each job waits in Slurm, and when Slurm expects it to start."""

from collections.abc import Mapping, Sequence
from functools import cache

from django.utils import timezone

from core import sql
from scheduler import engine
from scheduler.executors.slurm.formats.hosts import Host
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.executors.slurm.formats.reasons import NAME, explain
from scheduler.executors.slurm.locks import ClusterLock
from scheduler.models import Forecast, Job, Pool
from scheduler.models.hostlists import expand_hostlist
from scheduler.queries import access
from scheduler.services import reasons


def store(lock: ClusterLock, jobs: Mapping[int, Entry], hosts: Sequence[Host]) -> None:
    """Store the reasons. Only the holder of the cluster's lock moves these jobs."""
    why, reason_rows, stored = explain(jobs, hosts, cache(expand_hostlist)), {}, {}
    # Slurm knows only that these are held.
    held = Job.objects.queued().filter(external__cluster=lock.cluster, external__held=True)
    for job_id, message in access.barred_jobs(list(held.listed())).items():
        why[job_id] = engine.Reason(NAME, "access", message)
    for pool in lock.cluster.pools.all():
        found = pool.jobs.queued().filter(external__isnull=False).values_list("pk", "reason")
        stored[pool.pk] = {pk: reason_id for pk, reason_id in found if pk in why}
        waits: dict[int, engine.Reason] = {pk: why[pk] for pk in stored[pool.pk]}
        reason_rows[pool.pk] = reasons.ReasonRows(pool, waits)

    with lock.writing() as pools:
        for pool in filter(lambda each: each.pk in reason_rows, pools.values()):
            _assign(reason_rows[pool.pk].save(), stored[pool.pk])
            reasons.delete_unused(pool)
            _estimate(
                pool,
                {str(n): at for n in stored[pool.pk] if n in jobs and (at := jobs[n].estimate)},
            )


def _assign(wanted: Mapping[int, int], stored: Mapping[int, int | None]) -> None:
    sql.update(Job, {n: {"reason_id": to} for n, to in wanted.items() if to != stored[n]})


def _estimate(pool: Pool, starts: Mapping[str, int]) -> None:
    if starts != (pool_starts := Forecast.objects.filter(pool=pool).first() or Forecast()).starts:
        pool_starts.pool, pool_starts.starts, pool_starts.made_at = pool, starts, timezone.now()
        pool_starts.save()
