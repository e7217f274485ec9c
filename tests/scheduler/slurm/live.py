"""Polls of a real Slurm, each made by the test."""

from django.utils import timezone

from scheduler.executors.slurm import polling
from scheduler.models import Cluster, Job, Pool
from scheduler.services import cycles
from tests.scheduler.builders import fresh
from tests.support.waiting import until


def cycle_and_poll():
    for pool in Pool.objects.all():
        cycles.run(pool.pk)
    Cluster.objects.update(due_at=timezone.now())
    polling.poll_due_clusters()


def when(job, state=None, code=None):
    """Polls until the job has the state or the reason. It may be given by Slurm's id."""

    def check():
        cycle_and_poll()
        mirrored = Job.objects.filter(external__label=str(job))
        now = fresh(job) if isinstance(job, Job) else mirrored.first()
        if now and (now.state == state or (code and now.reason and now.reason.code == code)):
            return now
        return None

    return until(check, f"{job} to be {state or code}", every_s=0.15)
