"""What a pass works on: the pool with its cluster, and each running job with its object."""

from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Prefetch

from scheduler.executors.kubernetes.client import Client
from scheduler.executors.kubernetes.formats.state import ClusterState
from scheduler.executors.kubernetes.links import Holder
from scheduler.models import Attempt, Job, KubernetesObject, Pool
from scheduler.models.jobs import NOT_LISTED


class Context(NamedTuple):
    pool: Pool
    holder: Holder
    client: Client
    state: ClusterState


@dataclass
class Run:
    job: Job
    parts: list[Attempt]
    """Its open attempts. A job that was never admitted has none until its pods have nodes."""
    row: KubernetesObject | None
    """None until a submitted job's Job is known to exist. Each try has a Job of its own."""

    @property
    def key(self) -> str:
        """What names this admission on the object."""
        return self.parts[0].key.hex if self.parts else ""

    @property
    def own_name(self) -> str:
        return f"shunter-{self.job.pk}-{self.key[:8]}"

    @property
    def uid(self) -> str:
        return self.row.uid if self.row else ""

    @property
    def stop_cause(self) -> str:
        return next((part.stop_cause for part in self.parts if part.stop_cause), "")

    @property
    def is_stopping(self) -> bool:
        return self.job.cancel_requested or bool(self.stop_cause)


def of_pool(pool: Pool) -> list[Run]:
    """Return the running jobs, the latest first: those are the ones that wait to be admitted."""
    jobs = pool.jobs.running().defer(*(name for name in NOT_LISTED if "__" not in name))
    jobs = jobs.select_related("object").order_by("-started_at", "-effective_priority", "pk")
    parts = Prefetch("attempts", Attempt.objects.open().current())
    found = [
        Run(job, list(job.attempts.all()), job.kubernetes_object)
        for job in jobs.prefetch_related(parts)
    ]
    for run in found:
        if run.row and not run.job.is_adopted and run.row.name != run.own_name:
            run.row = None
    return found
