from collections.abc import Collection, Sequence, Set

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from core.errors import Conflict
from scheduler import executors
from scheduler.engine.node_rules import NodeRules, Toleration
from scheduler.executors.kubernetes import admin, links, pool_settings, tasks  # noqa: F401
from scheduler.executors.kubernetes.formats import scripts
from scheduler.executors.kubernetes.formats.names import GPU
from scheduler.executors.placing import PlacingExecutor
from scheduler.models import Attempt, Cause, Job, JobState, KubernetesLink, Node, Pool
from scheduler.models.pools import CONNECTION, PREEMPTION
from scheduler.services import attempts
from scheduler.services.lifecycle import Ending
from scheduler.services.locks import lock_pools


class KubernetesExecutor(PlacingExecutor):
    """Cycles only choose nodes. The pool's `Follower` does all that touches the cluster."""

    name = "kubernetes"
    label = nodes_from = "Kubernetes"
    summary = "it admits Jobs and Argo Workflows"
    settings = ("policy", "guard_s", *CONNECTION, *PREEMPTION, "start_timeout_s")
    runs_images = True
    controls = ("preemptible",)
    start_verb = "Admitted"
    setup_page = "kubernetes"
    status_page = "pool-connection"
    job_panel = "scheduler/executors/kubernetes/_object.html"

    def prepare_pool(self, pool: Pool, given: Set[str]) -> None:
        pool.namespaces = pool.namespaces or ["default"]
        pool.paused = "" if pool.is_demo else links.NOT_READ

    def check_pool(self, pool: Pool, changed: Set[str], by: User) -> None:
        pool_settings.check(pool, changed, by)

    def pool_changed(self, pool: Pool, changed: Set[str]) -> None:
        if changed & set(CONNECTION) and not pool.is_demo:
            KubernetesLink.objects.get_or_create(pool=pool)
            links.wake(pool.pk)

    def prepare_job(self, job: Job) -> None:
        job.profile_interval_s = None
        if not job.is_adopted:
            tolerations = (Toleration(GPU, None, ""),) if job.gpus else ()
            job.node_rules = NodeRules(tolerations=tolerations)._asdict()

    def faults(self, job: Job) -> dict[str, str]:
        no_slurm = "A container has none of Slurm's variables and commands."
        unrunnable = scripts.why_it_cannot_run(job.command)
        rules = {
            "command": (unrunnable, unrunnable),
            "image": (not job.image, f"Name an image: {job.pool} runs containers."),
            "workdir": (job.workdir, "A container starts in its image's folder. Use cd."),
            "dataset": (job.dataset, "A container does not see the files of Shunter's machine."),
            "umask": (job.umask is not None, "A container has its image's umask."),
            "rlimits": (job.rlimits, "A container has its node's limits."),
            "sbatch": (job.sbatch is not None, f"{no_slurm} Take out any #SBATCH line."),
            "launch": (job.runs_once and job.sbatch is None, "It runs in a pod on each node."),
        }
        return {name: why for name, (is_broken, why) in rules.items() if is_broken}

    def notify_nodes(self, nodes: Sequence[Node]) -> None:
        for pool_id in {node.pool_id for node in nodes}:
            links.wake(pool_id)

    def notify(self, pool: Pool, job_ids: Collection[int]) -> None:
        links.wake(pool.pk)

    def limit_changed(self, job: Job) -> None:
        if (its := job.kubernetes_object) and its.unqueued:
            raise Conflict(f"Shunter did not admit its {its.kind}. Change the deadline there.")
        links.wake(job.pool_id)

    def describe(self, job: Job, where: str, took: str, detail: str) -> str:
        if job.state == JobState.FAILED and job.exit_code is None:
            return f"It failed after {took}{detail}."
        if not (job.is_running and (its := job.kubernetes_object)) or job.cancel_requested:
            return ""
        if its.stuck:
            return f"It was admitted {took} ago, but a pod cannot start."
        if its.unqueued:
            return (
                f"It has been running{where and ' on '}{where} for {took}, without having queued."
            )
        return ""

    def output_location(self, attempt: Attempt) -> str:
        return "in its pod's log, while Kubernetes keeps that"

    def tick(self) -> None:
        links.pause_unfollowed_pools()
        for pool in Pool.objects.filter(executor=self.name, is_demo=True):
            _end_demo_jobs(pool)

    def seed_demo(self, by: User) -> None:
        from scheduler.executors.kubernetes import demo  # It needs Kubernetes' large client.

        demo.seed(by)


@transaction.atomic
def _end_demo_jobs(pool: Pool) -> None:
    """The demo has no cluster to end them."""
    lock_pools(pool.pk)
    for job in pool.jobs.running():
        if job.cancel_requested:
            attempts.end_at_once(
                [job.pk], Ending(JobState.CANCELLED, Cause.CANCELLED, timezone.now())
            )
        elif job.latest_end and job.latest_end <= timezone.now():
            attempts.end_at_once(
                [job.pk], Ending(JobState.TIMEOUT, Cause.TIME_LIMIT, job.latest_end)
            )


executors.register(KubernetesExecutor())
