from collections.abc import Collection, Mapping, Set
from dataclasses import replace
from typing import Any

from scheduler import executors
from scheduler.engine import ReasonCode, codes
from scheduler.executors.external import ExternalExecutor
from scheduler.executors.slurm import admin, clusters, previews, profiles, tasks  # noqa: F401
from scheduler.executors.slurm.formats.codes import NODES_UNAVAILABLE, meaning
from scheduler.executors.slurm.formats.reasons import NAME
from scheduler.models import Attempt, Cluster, Job, Pool
from scheduler.models.clusters import QUEUE


class SlurmExecutor(ExternalExecutor):
    name = "slurm"
    label = system = nodes_from = NAME
    summary = "it stands for a partition"
    settings = ("trusted", "cluster", "partition", "read_only", "max_pending")
    tools = "scancel or scontrol"
    task_queue = QUEUE
    setup_page = "clusters"
    passes_on_sbatch = True

    def prepare_pool(self, pool: Pool, given: Set[str]) -> None:
        pool.cluster = pool.cluster or clusters.default()
        pool.partition = pool.partition or pool.name
        if "private" not in given:
            pool.private = pool.cluster.hides_jobs

    def pool_changed(self, pool: Pool, changed: Set[str]) -> None:
        if "private" in changed and pool.cluster:
            profiles.protect_unmatched(pool.cluster)
        if (
            "partition" in changed and pool.cluster_id
        ):  # It is new, and its past jobs were passed over.
            Cluster.objects.filter(pk=pool.cluster_id).update(history_until=None)

    def notify(self, pool: Pool, job_ids: Collection[int]) -> None:
        clusters.wake(pool.cluster_id)

    def describe(self, job: Job, where: str, took: str, detail: str) -> str:
        if job.is_suspended and not job.cancel_requested:
            return f"Slurm has suspended it on {where}. It started {took} ago."
        return ""

    def estimate(self, job: Job) -> tuple[float | None, str]:
        return None, previews.note(job)

    def quote(self, figures: Mapping[str, Any]) -> str:
        said = str(figures.get("slurm_reason", ""))
        # Cut to fit a tag, that sentence would say only that the nodes are down.
        return "" if meaning(said) is NODES_UNAVAILABLE else said

    def output_location(self, attempt: Attempt) -> str:
        return "in the job's output file"


executors.register(SlurmExecutor())
codes.register(
    replace(codes.get("window"), label="Waiting to go to Slurm"),
    ReasonCode("handover", "Being handed to Slurm", "Wait a moment.", keeps_place=True),
    ReasonCode("refused", "Refused by Slurm", "Change what Slurm objects to, or ask its admins."),
    ReasonCode("slurm", "Waiting in Slurm", "Wait, or ask Slurm's admins."),
)
