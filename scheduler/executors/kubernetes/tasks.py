from celery import shared_task

from scheduler.executors.kubernetes import links
from scheduler.models import KubernetesLink


@shared_task(name="scheduler.follow_pools")
def follow_pools() -> None:
    for pool_id in KubernetesLink.objects.values_list("pk", flat=True):
        follow_pool(pool_id)


@shared_task(name=links.FOLLOW_TASK)
def follow_pool(pk: int) -> None:
    # Kubernetes' client is large, and no other process needs it.
    from scheduler.executors.kubernetes import follower

    follower.wake(pk)
