"""Objects whose job has ended: deleting those that were cancelled, and letting go of the rest."""

import logging
from itertools import islice

from core.batches import batches
from scheduler.executors.kubernetes import runs
from scheduler.executors.kubernetes.client import Refused
from scheduler.executors.kubernetes.formats.objects import Workload
from scheduler.executors.kubernetes.runs import Context
from scheduler.models import Cause, JobState, KubernetesObject

log = logging.getLogger(__name__)

DELETIONS_PER_PASS = 25
"""So that cancelling thousands delays no admission. Each deletion brings another pass."""


def clean_up(context: Context) -> None:
    state, followed = (
        context.state,
        KubernetesObject.objects.filter(pool=context.pool, followed=True),
    )
    done, doomed = [], _strays(context)
    columns = ("pk", "uid", "job__state", "job__cause", "kind", "namespace")
    for pk, uid, job_state, cause, *where in followed.filter(job__final=True).values_list(*columns):
        if tuple(where) not in state.watched:
            continue
        workload = state.workloads.get(uid)
        if workload is None or workload.is_deleted:
            done.append(pk)
        elif job_state == JobState.CANCELLED and cause != Cause.EXTERNAL:
            doomed.append(workload)
        elif workload.outcome:  # Until then, it would be adopted again.
            done.append(pk)
    if done:
        with context.holder.writing():
            for some in batches(done):
                followed.filter(pk__in=some).update(followed=False, log_cursors={})
    for workload in islice(doomed, DELETIONS_PER_PASS):
        try:
            context.client.delete(workload.path, workload.uid)
        except Refused as refusal:
            log.warning("Cannot delete %s: %s", workload, refusal)


def _strays(context: Context) -> list[Workload]:
    """Return Shunter's own Jobs that no try waits for, as when a creation was answered too late."""
    workloads = context.state.workloads.values()
    idle = [each for each in workloads if each.is_ours and not (each.admission or each.is_deleted)]
    expected = {run.own_name for run in runs.of_pool(context.pool)} if idle else set()
    return [each for each in idle if each.name not in expected]
