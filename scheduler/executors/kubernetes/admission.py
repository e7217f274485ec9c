"""Letting a job's pods run: making its Job, unsuspending it, and giving each pod its node."""

import math
from collections import Counter
from collections.abc import Iterable

from django.conf import settings

from scheduler.executors import environment
from scheduler.executors.kubernetes import intake
from scheduler.executors.kubernetes.formats import manifests, sizes
from scheduler.executors.kubernetes.formats.names import JOBS, Json
from scheduler.executors.kubernetes.formats.objects import Pod, Workload
from scheduler.executors.kubernetes.runs import Context, Run
from scheduler.models import Attempt, DispatchState, Job, KubernetesObject, Pool
from scheduler.services import lifecycle
from scheduler.services.lifecycle import Change, Move


def create(context: Context, run: Run) -> Workload | None:
    """Make a submitted job's Job, or find it. None is made for a job that is being stopped.

    It is made suspended and under a name that is fixed for the try, and is admitted only once its
    UID is stored. So whatever is repeated after a crash, its pods run once.
    """
    pool, job = context.pool, context.pool.jobs.select_related("owner").get(pk=run.job.pk)
    namespace = _namespace_for(job, pool)
    raw = context.client.find(JOBS.path(namespace, run.own_name))
    if raw is None and run.is_stopping:
        return None
    manifest = manifests.new_job(run.own_name, pool.name, _submission(job, pool))
    workload = Workload.of(JOBS, raw or context.client.create(JOBS.path(namespace), manifest))
    with context.holder.writing():
        run.row = KubernetesObject(job=job, pool=pool, **intake.identity(workload))
        run.row.save()
    return workload


def admit(context: Context, run: Run, seen: Workload) -> None:
    """Unsuspend the object as it now stands. The watched copy may be a moment old."""
    client, raw = context.client, context.client.find(seen.path)
    if raw is None or (now := Workload.of(seen.resource, raw)).uid != seen.uid:
        return
    if now.admission == run.key or now.outcome or now.is_deleted:
        return
    with context.holder.writing() as pool:
        if not now.is_suspended:
            intake.flag_unqueued(run.job, now)
            return
        if run.job.is_adopted and _has_changed(now, run, context.pool):
            take_back(run, f"Queued again: its {now.resource.kind} changed before it was admitted")
            # At once, or the next cycle would start it again as it was.
            intake.follow(context, pool, run.job.pk, now if now.pool == pool.name else None)
            return
        Attempt.objects.filter(pk__in=[part.pk for part in run.parts]).update(
            delivery=DispatchState.SENT
        )
    raw = _as_never_started(context, now, raw)
    nodes = [part.node_name for part in run.parts]
    changes = manifests.admission(
        raw, key=run.key, job=run.job.pk, nodes=nodes, deadline_s=deadline_s(run.job, now)
    )
    client.patch(now.path, changes, as_of=raw)


def withdraw(context: Context, seen: Workload) -> None:
    """Undo the admission of a Job that is suspended again, so that it could run without Shunter."""
    raw = context.client.find(seen.path)
    if (
        raw
        and (now := Workload.of(JOBS, raw)).uid == seen.uid
        and now.admission
        and now.is_suspended
    ):
        raw = _as_never_started(context, now, raw)
        context.client.patch(now.path, manifests.withdrawal(raw), as_of=raw)


def _as_never_started(context: Context, now: Workload, raw: Json) -> Json:
    """Kubernetes lets nobody change the nodes of a Job that has a start time."""
    if now.is_job and now.started_at:
        return context.client.patch(
            f"{now.path}/status", {"status": {"startTime": None}}, as_of=raw
        )
    return raw


def take_back(run: Run, text: str) -> None:
    """Queue a job again whose try never began. The caller holds the pool's lock."""
    Attempt.objects.filter(pk__in=[part.pk for part in run.parts]).delete()
    lifecycle.apply(Move.REQUEUE, [Change(run.job.pk, text)])


def deadline_s(job: Job, workload: Workload) -> int | None:
    """Return the deadline for its limit. Argo also counts the time that a Workflow was queued."""
    if job.time_limit_s and not workload.is_job and workload.started_at and job.started_at:
        waited_s = (job.started_at - workload.started_at).total_seconds()
        return job.time_limit_s + max(math.ceil(waited_s), 0)
    return job.time_limit_s


def place_pods(context: Context, run: Run, workload: Workload) -> str:
    """Hand each gated pod to the scheduler, for one node. Return why the first cannot all go."""
    pods = [pod for pod in context.state.pods_of(workload.uid) if pod.is_live]
    placed = Counter(pod.node for pod in pods if not pod.is_gated)
    free = Counter(part.node_name for part in run.parts) - placed
    waiting = [pod for pod in pods if pod.is_gated and not pod.is_deleted]
    if not (free and waiting):
        return ""
    if not placed and not workload.has_finished_pods:
        if len(waiting) < len(run.parts):
            return f"only {len(waiting):,} of its {len(run.parts):,} pods have been created"
        if why := _why_it_does_not_fit(context, free, waiting[0]):
            return why
    # The watch may not yet show that some were placed a moment ago.
    found = [(raw, Pod.of(raw)) for pod in waiting if (raw := context.client.find(pod.path))]
    free -= Counter(pod.node for _, pod in found if not pod.is_gated)
    gated = ((raw, pod) for raw, pod in found if pod.is_gated)
    for (raw, pod), node in zip(gated, free.elements(), strict=False):
        context.client.patch(pod.path, manifests.ungating(raw, node), as_of=raw)
    return ""


def free_pods(context: Context, pods: Iterable[Pod]) -> None:
    """Lift Shunter's gate from the pods of a Job that someone else has unsuspended."""
    for pod in pods:
        if pod.is_gated and (raw := context.client.find(pod.path)):
            context.client.patch(pod.path, manifests.ungating(raw, ""), as_of=raw)


def _why_it_does_not_fit(context: Context, wanted: Counter[str], pod: Pod) -> str:
    """Others' pods do not queue, and may have come since the cycle chose these nodes."""
    for name, count in wanted.items():
        node = context.state.nodes.get(name)
        if node is None or not node.is_ready or node.is_cordoned:
            return f"{name} is no longer available"
        held = context.state.held.get(name, {}).values()
        if any(sizes.total([*held, *[pod.size] * count]).less(node.allocatable)):
            return f"others' pods have taken its place on {name}"
    return ""


def _has_changed(now: Workload, run: Run, pool: Pool) -> bool:
    is_same = run.row and run.row.fingerprint == intake.fingerprint(now.demand)
    return bool(not is_same or now.demand.problem or now.pool != pool.name)


def _namespace_for(job: Job, pool: Pool) -> str:
    """Return the first namespace that is its owner's, and else the pool's first."""
    owners, name = pool.namespace_owners, job.owner and job.owner.username
    return str(next((n for n in pool.namespaces if owners.get(n) == name), pool.namespaces[0]))


def _submission(job: Job, pool: Pool) -> manifests.Submission:
    own = environment.variables(job, pool) | environment.array_variables(job)
    grace_s = pool.preempt_grace_s if job.preemptible else int(settings.SHUNTER_KILL_GRACE_S)
    size = job.nodes, job.cpus, job.memory_mb, job.gpus
    env = environment.DEFAULTS | job.env | own
    return manifests.Submission(job.image, job.command, env, *size, grace_s)
