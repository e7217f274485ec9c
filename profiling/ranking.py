"""Ranks jobs and users by the resources that they held and did not use."""

from typing import Any, NamedTuple

from django.db.models import Count, F, QuerySet, Sum

from profiling.models import ProfileRun


class Resource(NamedTuple):
    label: str
    unit: str
    idle: str
    efficiency: str


RESOURCES = {
    "cpu": Resource("CPUs", "CPU-hours", "idle_cpu_hours", "cpu_efficiency"),
    "memory": Resource("Memory", "GB-hours", "idle_memory_gb_hours", "memory_efficiency"),
    "gpu": Resource("GPUs", "GPU-hours", "idle_gpu_hours", "gpu_efficiency"),
}


def by_job(runs: QuerySet[ProfileRun], resource: str) -> QuerySet[ProfileRun]:
    columns = RESOURCES[resource]
    ranked = runs.annotate(idle=F(columns.idle), efficiency=F(columns.efficiency))
    return ranked.filter(idle__gt=0).order_by("-idle", "id")


def by_user(runs: QuerySet[Any], resource: str) -> QuerySet[Any, dict[str, Any]]:
    """Sum idle hours by user, over runs that `seen_by` has annotated.

    All anonymous runs count as one user's.
    """
    sums = {name: Sum(each.idle) for name, each in RESOURCES.items()}
    users: QuerySet[Any, dict[str, Any]] = (
        runs.exclude(idle_cpu_hours=None).values("shown_user").annotate(jobs=Count("pk"), **sums)
    )
    return users.order_by(F(resource).desc(nulls_last=True), "shown_user")
