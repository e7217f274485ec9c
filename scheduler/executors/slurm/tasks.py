from celery import shared_task

from core.services import runs
from scheduler.executors.slurm import clusters, discovery, polling
from scheduler.models import Discovery


@shared_task(name="scheduler.watch_clusters")
def poll_due_clusters() -> None:
    polling.poll_due_clusters()


@shared_task(name=clusters.POLL_TASK)
def poll_cluster(pk: int) -> None:
    polling.poll(pk)


@shared_task(name=Discovery.TASK)
def discover(pk: int) -> None:
    runs.perform(Discovery, pk, lambda run, _: discovery.discover(run))
