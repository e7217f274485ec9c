from collections.abc import Collection, Mapping, Sequence
from typing import Any

from core.batches import batches
from core.errors import Conflict
from scheduler import executors
from scheduler.engine import Standing
from scheduler.executors.placing import PlacingExecutor
from scheduler.executors.worker import instructions, wakeups
from scheduler.models import Attempt, DispatchState, Job, Node, Pool
from scheduler.models.pools import PREEMPTION, QUARANTINE
from scheduler.queries import unix_accounts
from scheduler.services import membership


class WorkerExecutor(PlacingExecutor):
    name = "worker"
    label = "Workers"
    summary = "its nodes run the jobs"
    settings = (
        "policy",
        "guard_s",
        "trusted",
        *PREEMPTION,
        "max_grace_s",
        "confinement",
        *QUARANTINE,
    )
    nodes_join = True
    controls_processes = True

    def admitted(self, pool: Pool, node_is_root: bool) -> frozenset[Standing]:
        switched_to = {Standing.MAPPED} if node_is_root else set()
        return unix_accounts.may_be_the_worker(pool, node_is_root) | switched_to

    def notify_nodes(self, nodes: Sequence[Node]) -> None:
        wakeups.wake_nodes(nodes)

    def notify(self, pool: Pool, job_ids: Collection[int]) -> None:
        for some in batches(job_ids):
            running = Attempt.objects.open().filter(job__in=some)
            wakeups.wake_nodes(Node.objects.filter(pk__in=running.values("node")))

    def instruct(self, attempts: Sequence[Attempt], instruction: Mapping[str, Any]) -> None:
        instructions.send(attempts, instruction)

    def limit_changed(self, job: Job) -> None:
        parts = list(job.attempts.open().current().select_related("node"))
        for part in parts:
            is_untold = part.delivery == DispatchState.ASSIGNED
            if not (part.node and part.node.confinement if is_untold else part.adjustable):
                raise Conflict(f"Its worker on {part.node_name} is too old to take a new limit.")
        instructions.send(parts, {"time_limit_s": job.time_limit_s})

    def output_location(self, attempt: Attempt) -> str:
        return f"on {attempt.node_name}, under {attempt.key.hex} in the worker's folder"

    def tick(self) -> None:
        membership.mark_silent_nodes_down()
        wakeups.wake_nodes_with_undelivered_jobs()


executors.register(WorkerExecutor())
