"""Labelled Jobs and Workflows, as jobs in the pool's queue."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.utils import timezone

from core import sql
from core.words import exact_duration
from scheduler.executors.kubernetes import endings
from scheduler.executors.kubernetes.formats.demands import Demand
from scheduler.executors.kubernetes.formats.objects import Workload, printable
from scheduler.executors.kubernetes.runs import Context
from scheduler.models import Cause, EventKind, Job, JobState, KubernetesObject, Pool
from scheduler.queries import run_times
from scheduler.services import attempts, changes, events, lifecycle, reasons, rules
from scheduler.services.lifecycle import Change, Ending, Move

FOLLOWING = (*rules.SIZES, "time_limit_s", "preemptible", "node_rules")
"""The fields of a job that always follow its object."""
UNQUEUED = "It was not suspended, so it runs without having been admitted"


class Known(NamedTuple):
    uid: str
    kind: str
    namespace: str
    job_id: int
    fingerprint: str
    job__state: str
    job__held: bool
    job__image: str


@lru_cache(maxsize=4096)
def fingerprint(demand: Demand) -> str:
    return reasons.digest(demand)


def follow_queue(context: Context) -> None:
    """Adopt the new objects, and bring each queued job into line with its own."""
    state, followed = (
        context.state,
        KubernetesObject.objects.filter(pool=context.pool, followed=True),
    )
    known = {row[0]: Known(*row) for row in followed.values_list(*Known._fields)}
    new = [
        each
        for uid, each in state.workloads.items()
        if not (uid in known or each.is_ours or each.is_deleted or each.outcome)
    ]
    watched = (row for row in known.values() if (row.kind, row.namespace) in state.watched)
    queued = (row for row in watched if row.job__state == JobState.QUEUED)
    differing = [row for row in queued if _differs(row, state.workloads.get(row.uid))]
    if not (new or differing):
        return
    with context.holder.writing() as pool:
        adopt(pool, sorted(new, key=attrgetter("created_at")))
        for row in differing:
            follow(context, pool, row.job_id, state.workloads.get(row.uid))


def adopt(pool: Pool, workloads: Sequence[Workload]) -> None:
    """Make a job of each. It ages from the object's creation. The caller holds the pool's lock."""
    if not workloads:
        return
    users = User.objects.in_bulk(pool.namespace_owners.values(), field_name="username")
    jobs, rows, now = list[Job](), list[KubernetesObject](), timezone.now()
    for each in workloads:
        owner, since = (
            users.get(pool.namespace_owners.get(each.namespace)),
            min(each.created_at, now),
        )
        job = Job(
            pool=pool, owner=owner, name=each.name[:200], submitted_at=since, queued_since=since
        )
        row = KubernetesObject(pool=pool, **identity(each))
        _read_demand(each, job, row)
        jobs.append(job)
        rows.append(row)
    run_times.set_expected(jobs)
    sql.insert_instances(jobs)
    for job, row in zip(jobs, rows, strict=True):
        row.job = job
    KubernetesObject.objects.bulk_create(rows)
    event = {"pool_id": pool.pk, "at": now}
    lifecycle.create({row.pk: event | {"text": f"Found as {row}"} for row in rows})
    changes.record_jobs(pool.pk, [job.pk for job in jobs])
    for job, row, workload in zip(jobs, rows, workloads, strict=True):
        _record_warnings(job, row)
        if not workload.is_suspended:
            _start_unqueued(job, workload)


def identity(workload: Workload) -> dict[str, Any]:
    names = ("namespace", "name", "uid")
    return {"kind": workload.resource.kind} | {name: getattr(workload, name) for name in names}


def flag_unqueued(job: Job, workload: Workload) -> None:
    """Note that a running job got past the queue. Shunter neither limits nor preempts it."""
    KubernetesObject.objects.filter(job=job).update(unqueued=True)
    sql.update_all(Job, [job.pk], time_limit_s=workload.demand.time_limit_s, preemptible=False)
    events.record([job], EventKind.WARNED, UNQUEUED)
    changes.record_jobs(job.pool_id, [job.pk])


def _differs(row: Known, workload: Workload | None) -> bool:
    if row.job__image:
        return False
    if workload is None or workload.is_deleted or workload.outcome or not workload.is_suspended:
        return True
    is_let_go = workload.demand.problem and not row.job__held
    return bool(is_let_go or fingerprint(workload.demand) != row.fingerprint)


def follow(context: Context, pool: Pool, job_id: int, workload: Workload | None) -> None:
    """Bring a job of the locked pool into line with its object, unless a cycle has started it."""
    if (
        job := pool.jobs.queued().select_related("object", "owner").filter(pk=job_id).first()
    ) is None:
        return
    row = job.object
    if workload and workload.outcome:
        pods = context.state.pods_of(row.uid)
        attempts.end_at_once([job.pk], endings.of(workload.outcome, pods))
    elif workload is None or workload.is_deleted:
        detail = f"its {row.kind} was deleted, or left the pool"
        ending = Ending(JobState.CANCELLED, Cause.EXTERNAL, timezone.now(), detail=detail)
        attempts.end_at_once([job.pk], ending)
        KubernetesObject.objects.filter(pk=row.pk).update(followed=False)
    elif not workload.is_suspended:
        _start_unqueued(job, workload)
    else:
        _update(job, row, workload)


def _start_unqueued(job: Job, workload: Workload) -> None:
    lifecycle.apply(Move.START, [Change(job.pk, "Started outside the queue")])
    flag_unqueued(job, workload)


def _update(job: Job, row: KubernetesObject, workload: Workload) -> None:
    before, said_before = copy.copy(job), (row.problem, row.warnings)
    _read_demand(workload, job, row)
    row.save()
    if rules.has_grown(before, job) and not said_before[0]:
        job.queued_since = timezone.now()
    job.promise, job.edited_at = None, timezone.now()
    also = ("priority", "effective_priority", "held", "queued_since", "promise", "edited_at")
    job.save(update_fields=[*FOLLOWING, *also])
    changes.record_jobs(job.pool_id, [job.pk])
    if any(
        getattr(job, n) != getattr(before, n) for n in (*rules.SIZES, "time_limit_s", "priority")
    ):
        events.record([job], EventKind.CHANGED, f"Changed with its {row.kind}")
    if (row.problem, row.warnings) != said_before or job.held > before.held:
        _record_warnings(job, row)


def _read_demand(workload: Workload, job: Job, row: KubernetesObject) -> None:
    """Set what the object asks on the job and its row, within what its owner may ask."""
    demand, pool, warnings = workload.demand, job.pool, list(workload.demand.warnings)
    job.nodes, (job.cpus, job.memory_mb, job.gpus) = demand.pods, demand.size.rounded_up()
    job.time_limit_s, job.preemptible = demand.time_limit_s, demand.preemptible
    job.node_rules = demand.rules._asdict()
    rules.apply_defaults(job)
    if (most := pool.max_time_limit_s) and (job.time_limit_s or 0) > most:
        job.time_limit_s = most
        warnings.append(f"Its deadline is cut to {exact_duration(most)}, the longest in {pool}")

    asking = copy.copy(job)
    asking.priority = demand.priority
    allowed = rules.allowed_priority(asking, job.owner)
    if allowed != demand.priority:
        warnings.append(f"It gets priority {allowed}, the most that it may ask for in {pool}")
    if demand.priority != row.priority:  # Or it would undo a priority that was set in Shunter.
        job.priority = job.effective_priority = allowed

    if demand.problem or row.problem:
        job.held = bool(demand.problem)
    row.fingerprint, row.priority, row.sized_by = (
        fingerprint(demand),
        demand.priority,
        demand.sized_by,
    )
    row.problem, row.warnings = printable(demand.problem), ". ".join(map(printable, warnings))


def _record_warnings(job: Job, row: KubernetesObject) -> None:
    held = row.problem and f"Held until its {row.kind} is corrected: {row.problem}"
    for text in filter(None, [held, row.warnings]):
        events.record([job], EventKind.WARNED, text)
