"""The demo's pool: made-up objects, read as a cluster's would be."""

from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from scheduler.demo.queues import create_testbed, user_called
from scheduler.executors.kubernetes import intake
from scheduler.executors.kubernetes.formats.names import GPU, JOBS, WORKFLOWS, Json, Resource
from scheduler.executors.kubernetes.formats.objects import Workload
from scheduler.models import Node, NodeState, Pool
from scheduler.services import cycles

POOL, HOUR = "k8s", 3600


@transaction.atomic
def seed(admin: User) -> None:
    if Pool.objects.filter(name=POOL).exists():
        return
    owners = {name: user_called(f"demo-{name}").username for name in ("research", "ci")}
    pool = create_testbed(
        admin,
        POOL,
        "No cluster is behind it, and each job ends at its time limit.",
        executor="kubernetes",
        namespaces=[*owners, "sandbox"],
        namespace_owners=owners,
        default_time_limit_s=HOUR,
    )
    size = {"cpus": 31, "memory_mb": 250 * 1024, "gpus": 4, "lent": [1, 6 * 1024, 0]}
    Node.objects.bulk_create(
        Node(pool=pool, name=f"kube{n}", state=NodeState.UP, **size) for n in (1, 2, 3)
    )
    for workload in (
        _workload(JOBS, "research/pretrain", 3, gpus=2, pods=4),
        _workload(WORKFLOWS, "ci/nightly", 1, gpus=2),
        _workload(JOBS, "research/finetune", 2, gpus=4, pods=2, priority="9"),
        _workload(WORKFLOWS, "ci/release-check", 1, gpus=1, priority="5"),
        _workload(JOBS, "sandbox/notebook", 4, gpus=1),
        _workload(WORKFLOWS, "sandbox/typo", 1, gpus=1, memory="4 gigs"),
    ):
        intake.adopt(pool, [workload])
        cycles.run(pool.pk)


def _workload(
    resource: Resource, path: str, hours: int, *, gpus: int, pods: int = 1, **annotations: str
) -> Workload:
    container = {"resources": {"limits": {"cpu": 4 * gpus, "memory": "32Gi", GPU: gpus}}}
    spec: Json = {"suspend": True, "activeDeadlineSeconds": hours * HOUR}
    if resource == JOBS:
        spec |= {"parallelism": pods, "template": {"spec": {"containers": [container]}}}
    else:
        spec |= {"templates": [{"container": container}]}
    metadata: dict[str, Any] = dict(zip(["namespace", "name"], path.split("/"), strict=True))
    metadata |= {"uid": path, "creationTimestamp": timezone.now().isoformat()}
    metadata["annotations"] = {f"shunter/{name}": text for name, text in annotations.items()}
    return Workload.of(resource, {"metadata": metadata, "spec": spec})
