"""Tries as polls saw them, kept where the job's row is about to forget or misstate one.

They stand until `sacct` gives the same try. The caller holds the pools' locks.
"""

from collections.abc import Collection, Mapping
from datetime import datetime

from django.db.models import F

from core.batches import batches
from scheduler.models import ExternalTry, Job


def keep(ends: Mapping[int, datetime]) -> None:
    """Store the current try of each job, by id, with when it ended or was last seen."""
    for some in batches(ends):
        jobs = Job.objects.filter(pk__in=some).select_related("external").defer("command", "env")
        tries = (
            ExternalTry(
                job=job,
                pool_id=job.pool_id,
                from_polls=True,
                started_at=job.started_at,
                ended_at=max(job.started_at, ends[job.pk]),
                hosts=job.external.hosts,
                cpus=job.nodes * job.cpus,
                gpus=job.nodes * job.gpus,
            )
            for job in jobs
            if job.started_at
        )
        ExternalTry.objects.bulk_create(tries, ignore_conflicts=True)


def take_back(job_ids: Collection[int]) -> None:
    """Forget the end of the current try of jobs that were lost, and have been found."""
    for some in batches(job_ids):
        current = ExternalTry.objects.filter(job__in=some, started_at=F("job__started_at"))
        current.filter(from_polls=True).delete()
