"""The next step for one running job, from how its object and its pods stand."""

from collections import Counter
from datetime import datetime, timedelta
from http import HTTPStatus

from django.utils import timezone

from scheduler.executors.kubernetes import admission, endings, stopping
from scheduler.executors.kubernetes.client import Refused, Unreachable, unless_gone
from scheduler.executors.kubernetes.formats.names import WORKLOADS
from scheduler.executors.kubernetes.formats.objects import Workload
from scheduler.executors.kubernetes.runs import Context, Run
from scheduler.models import Cause, EventKind, JobState, KubernetesObject
from scheduler.services import attempts, changes, events
from scheduler.services.lifecycle import Ending

TIME_TO_CREATE_PODS = timedelta(seconds=5)
MALFORMED = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


def steer(context: Context, run: Run) -> bool:
    """Take the step. Return False if the object changed meanwhile, so that it is tried again."""
    try:
        _steer(context, run)
    except Refused as refusal:
        if refusal.status == HTTPStatus.CONFLICT:
            return False
        if refusal.status == HTTPStatus.UNAUTHORIZED:
            raise
        _note_refusal(context, run, f"Kubernetes refused: {refusal}", refusal.status)
    except Unreachable:
        context.client.get("/version")  # If that is answered, a webhook may hang for just this one.
        if run.row or _is_late(context, run.job.started_at):
            _note_refusal(context, run, "Kubernetes gave no answer about it")
    return True


def _steer(context: Context, run: Run) -> None:
    state, workload = context.state, _find(context, run)
    if workload is None or workload.is_deleted:
        stopping.end_when_gone(context, run, workload or state.deleted.get(run.uid))
    elif outcome := state.outcome(workload):
        stopping.end_once_empty(context, run, endings.of(outcome, state.pods_of(run.uid)))
    elif run.is_stopping:
        stopping.stop(context, run, workload)
    elif run.row and run.row.unqueued:
        _follow_unqueued(context, run, workload)
    elif workload.admission != run.key:
        admission.admit(context, run, workload)
    elif workload.is_suspended and workload.is_job:
        stopping.requeue(context, run, Cause.REQUEUED, "Its Job was suspended from outside Shunter")
    else:
        _keep_running(context, run, workload)


def _find(context: Context, run: Run) -> Workload | None:
    """Return the job's object. The watch misses one that is very new or has lost its label."""
    if (row := run.row) is None:
        return admission.create(context, run)
    if watched := context.state.workloads.get(row.uid):
        return watched
    resource = WORKLOADS[row.kind]
    raw = context.client.find(resource.path(row.namespace, row.name))
    return Workload.of(resource, raw) if raw and raw["metadata"]["uid"] == row.uid else None


def _keep_running(context: Context, run: Run, workload: Workload) -> None:
    pods, unplaced = context.state.pods_of(run.uid), ""
    with unless_gone():
        if workload.deadline_s != (deadline_s := admission.deadline_s(run.job, workload)):
            stopping.change_spec(context, workload, activeDeadlineSeconds=deadline_s)
        unplaced = admission.place_pods(context, run, workload)
    if workload.is_job and not pods and not workload.has_finished_pods:
        unplaced = "no pod has been created; the Job's events may say why"
    is_overdue = run.job.started_at and timezone.now() > run.job.started_at + TIME_TO_CREATE_PODS
    stuck = (pod.stuck for pod in pods if pod.stuck and not pod.is_deleted)
    _note_stuck(context, run, next(stuck, unplaced if is_overdue else ""))


def _note_refusal(context: Context, run: Run, words: str, status: int | None = None) -> None:
    if run.row:
        _note_stuck(context, run, words)
    elif status in MALFORMED:
        ending = Ending(JobState.FAILED, Cause.START_FAILED, timezone.now(), detail=words)
        stopping.end_once_empty(context, run, ending)
    else:  # Such as a quota of Jobs, which may be used up only for now.
        stopping.requeue(context, run, Cause.STUCK, words)
        ending = Ending(JobState.CANCELLED, Cause.STUCK, timezone.now(), detail=words)
        stopping.end_once_empty(context, run, ending)


def _note_stuck(context: Context, run: Run, words: str) -> None:
    """Keep the words, and take a Job's room back once it has been stuck for too long."""
    row, now = run.row, timezone.now()
    assert row
    if words != row.stuck:
        with context.holder.writing():
            if not row.stuck:
                events.record([run.job], EventKind.WARNED, f"A pod cannot start: {words}")
            row.stuck, row.stuck_since = words, (row.stuck_since or now) if words else None
            row.save(update_fields=["stuck", "stuck_since"])
    if run.is_stopping or not _is_late(context, row.stuck_since):
        return
    if row.kind == "Job":
        stopping.requeue(context, run, Cause.STUCK, f"Giving its room back: {words}")
    # Suspending a Workflow would not stop its pods, so only one that never began can go back.
    elif (
        (seen := context.state.workloads.get(row.uid)) and seen.is_suspended and not seen.admission
    ):
        with context.holder.writing() as pool:
            admission.take_back(run, f"Queued again, since it could not be admitted: {words}")
            delay = timedelta(seconds=pool.start_timeout_s)
            pool.jobs.filter(pk=run.job.pk).update(not_before=now + delay)
            KubernetesObject.objects.filter(job=run.job).update(stuck="", stuck_since=None)


def _is_late(context: Context, since: datetime | None) -> bool:
    return bool(since and (timezone.now() - since).total_seconds() >= context.pool.start_timeout_s)


def _follow_unqueued(context: Context, run: Run, workload: Workload) -> None:
    """Have the job hold the nodes that its pods are on. A Job that is suspended queues."""
    if workload.is_suspended and workload.is_job and run.parts:
        stopping.requeue(context, run, Cause.REQUEUED, "Its Job was suspended, and joins the queue")
    elif workload.is_suspended and workload.is_job:
        with context.holder.writing():
            admission.take_back(run, "Queued, since its Job was suspended")
            KubernetesObject.objects.filter(job=run.job).update(unqueued=False, fingerprint="")
    else:
        pods = [pod for pod in context.state.pods_of(run.uid) if pod.is_live]
        admission.free_pods(context, pods)
        nodes = [pod.node for pod in pods if pod.node in context.state.nodes]
        _hold(context, run, Counter(nodes if workload.is_job else set(nodes)))


def _hold(context: Context, run: Run, wanted: Counter[str]) -> None:
    """Move the attempts that no pod needs to the nodes that lack one, and make any more."""
    spare = []
    for part in run.parts:
        wanted[part.node_name] -= 1
        spare += [part] * (wanted[part.node_name] < 0)
    if not (missing := list(wanted.elements())):
        return
    with context.holder.writing() as pool:
        for name in missing:
            where = {"node": pool.nodes.get(name=name), "node_name": name}
            if spare:
                attempts.update(spare.pop(), **where, gpus=[])
            else:
                rank = run.job.attempts.current().count()
                run.job.attempts.create(try_number=run.job.try_number, rank=rank, **where)
        changes.record_nodes(pool.pk, missing)
        changes.record_jobs(pool.pk, [run.job.pk])
