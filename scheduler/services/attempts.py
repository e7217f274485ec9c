"""Ending attempts, and moving each job as its attempts say. The caller holds the pools' locks."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import OuterRef, Q
from django.utils import timezone

from core import sql
from core.batches import batches
from core.services import pulses
from core.words import duration
from scheduler.models import Attempt, Cause, ExternalJob, Job, JobState, Pool
from scheduler.models.states import EVICTION_CAUSES
from scheduler.sbatch.request import may_requeue
from scheduler.services import changes, lifecycle
from scheduler.services.lifecycle import Change, Ending, Move
from scheduler.services.locks import lock_pools

BLAMELESS = (*EVICTION_CAUSES, Cause.NODE_UNHEALTHY, Cause.STUCK)


def cause_of(outcome: str, exit_code: int | None, stop_cause: str = "", *, lost: Cause) -> Cause:
    """Return the cause of an ending that a node or an outside system has reported."""
    match outcome:
        case JobState.CANCELLED:
            return Cause(stop_cause or Cause.EXTERNAL)
        case JobState.TIMEOUT:
            return Cause.TIME_LIMIT
        case JobState.OUT_OF_MEMORY:
            return Cause.OUT_OF_MEMORY
        case JobState.LOST:
            return lost
        case JobState.FAILED if exit_code is None:
            return Cause.START_FAILED
    return Cause.EXITED


def close(attempt: Attempt, ending: Ending, *, presumed_lost: bool = False, **more: Any) -> None:
    """Store an attempt's ending, which frees its resources. Call `settle` next."""
    update(attempt, **_columns(ending), presumed_lost=presumed_lost, **more)


def close_all(endings: Mapping[Attempt, Ending], **more: Any) -> None:
    """Store many attempts' known endings in one statement. Call `settle` next."""
    rows = {}
    for attempt, ending in endings.items():
        rows[attempt.pk] = _columns(ending) | {"presumed_lost": False} | more
        for name, value in rows[attempt.pk].items():
            setattr(attempt, name, value)
    sql.update(Attempt, rows)


def reopen(attempt: Attempt) -> None:
    """Take back a presumed loss. Call `settle` next."""
    update(attempt, ended_at=None, outcome="", cause="", detail="", presumed_lost=False)


def update(row: Attempt | ExternalJob, **fields: Any) -> None:
    """Save those of the fields that differ."""
    if changed := {name: to for name, to in fields.items() if to != getattr(row, name)}:
        for name, value in changed.items():
            setattr(row, name, value)
        row.save(update_fields=list(changed))


def stop(pool: Pool, job_ids: Collection[int], cause: Cause) -> None:
    """Tell the jobs' attempts to stop, also those on nodes that are silent now but may return."""
    if not job_ids:
        return
    now, untold = timezone.now(), Attempt.objects.unsettled().filter(stop_cause="")
    for some in batches(job_ids):
        for own_s in set(Job.objects.filter(pk__in=some).values_list("grace_s", flat=True)):
            stop_by = now + timedelta(seconds=grace_s(pool, own_s, cause))
            alike = untold.filter(job__in=Job.objects.filter(pk__in=some, grace_s=own_s))
            alike.update(stop_cause=cause, stop_by=stop_by if pool.kind.places_jobs else None)
    if pool.kind.places_jobs:  # Backfill, preemption and forecasts count on when they will be gone.
        changes.record_jobs(pool.pk, list(job_ids))
    pool.kind.notify(pool, job_ids)


def grace_s(pool: Pool, own_s: int | None, cause: str = "") -> int:
    """Return how long a job has from the signal that stops it until it is killed."""
    if cause in EVICTION_CAUSES:
        return pool.preempt_grace_s
    return int(settings.SHUNTER_KILL_GRACE_S) if own_s is None else own_s


def end_at_once(job_ids: Sequence[int], ending: Ending, *, by: User | None = None) -> None:
    """End jobs that have no process to wait for, and free what they hold."""
    for some in batches(job_ids):
        Attempt.objects.open().current().filter(job__in=some).update(**_columns(ending))
    jobs = lifecycle.apply(Move.END, [Change(pk, ending=ending) for pk in job_ids], by=by)
    if ran := [job for job in jobs.values() if job.started_at]:
        for pool in Pool.objects.filter(pk__in={job.pool_id for job in ran}):
            pool.kind.released(pool, [job.id for job in ran if job.pool_id == pool.pk])


def settle(changed: Sequence[Attempt]) -> None:
    """Move the jobs of attempts that were closed, reopened or given up.

    Each attempt's `job` must have been read under the lock.
    """
    jobs = {each.job_id: each.job for each in changed if not (each.superseded or each.job.final)}
    parts = _current_parts(jobs.values(), changed)
    moves: defaultdict[Move, list[Change]] = defaultdict(list)
    for job in jobs.values():
        decide = _while_running if any(each.is_open for each in parts[job.pk]) else _once_over
        for move, change in decide(job, parts[job.pk]):
            moves[move].append(change)

    for move in Move:  # In the table's order, which has a try's ending before its retry.
        lifecycle.apply(move, moves[move])
    _supersede([change.job_id for change in moves[Move.RETRY]])
    moved = {change.job_id for some in moves.values() for change in some}
    for pool_id in {each.job.pool_id for each in changed if each.job_id not in moved}:
        changes.request_cycle(pool_id)  # A closed attempt frees its node even so.


def finalize_old_losses() -> None:
    """Make each loss final that has stood for SHUNTER_LOST_FINAL_S."""
    waited_s = settings.SHUNTER_LOST_FINAL_S
    cutoff = timezone.now() - timedelta(seconds=waited_s)
    overdue = Job.objects.provisionally_lost().filter(finished_at__lt=cutoff)
    pools = Pool.objects.filter(pk__in=set(overdue.values_list("pool", flat=True)))
    # After an outage of the server, nodes first get the time to report.
    if not pools or not pulses.silence_cutoff(settings.SHUNTER_HEARTBEAT_TIMEOUT_S):
        return
    text = f"Lost for good: nothing was heard of it for {duration(waited_s)}"
    for pool in pools:
        with transaction.atomic():
            lock_pools(pool.pk)
            jobs = list(overdue.filter(pool=pool).defer("command", "env", "after"))
            lifecycle.apply(Move.END, [Change(j.pk, text, ending=ending_of(j)) for j in jobs])
            # Their dependants may now start, so they must not run on if they turn up.
            for cause in {job.cause for job in jobs}:
                stop(pool, [job.pk for job in jobs if job.cause == cause], Cause(cause))


def ending_of(job: Job) -> Ending:
    assert job.finished_at
    state, cause = JobState(job.state), Cause(job.cause)
    return Ending(state, cause, job.finished_at, job.exit_code, job.signal, job.detail)


def _current_parts(jobs: Collection[Job], changed: Sequence[Attempt]) -> dict[int, list[Attempt]]:
    parts = {each.job_id: [each] for each in changed if not each.superseded}
    spread = {job.pk: list[Attempt]() for job in jobs if job.nodes > 1}
    for some in batches(spread):
        for attempt in Attempt.objects.current().filter(job__in=some):
            spread[attempt.job_id].append(attempt)
    return parts | spread


def _while_running(job: Job, parts: Sequence[Attempt]) -> list[tuple[Move, Change]]:
    """Stop the other parts if one has failed or the script is over, and take back a loss."""
    failed = [each for each in parts if each.outcome not in ("", JobState.SUCCEEDED)]
    is_untold = not all(each.stop_cause for each in parts if each.is_open)
    if is_untold and job.runs_once and _first(parts).cause == Cause.EXITED:
        stop(job.pool, [job.pk], Cause.SCRIPT_ENDED)
    elif is_untold and failed:
        is_silent = min(failed, key=_blame).presumed_lost
        stop(job.pool, [job.pk], Cause.NODE_SILENT if is_silent else Cause.PEER_FAILED)
    if job.state == JobState.LOST:
        return [(Move.FIND_RUNNING, Change(job.pk, "Still running when its node returned"))]
    return []


def _once_over(job: Job, parts: Sequence[Attempt]) -> list[tuple[Move, Change]]:
    """End the try, and then either retry the job, wait for a silent node, or end it for good."""
    ending = _try_ending(job, parts)
    is_known_lost = job.state == ending.state == JobState.LOST
    change = Change(job.pk, ending=ending)
    if not job.cancel_requested and (cause := _why_it_runs_again(job, parts)):
        if cause != Cause.REQUEUED:
            change = Change(job.pk, cause.label, ending=ending._replace(cause=cause))
        again = Change(job.pk, _queued_again(cause, parts), cause=cause)
        return [(Move.END_PROVISIONALLY, change), (Move.RETRY, again)]
    may_retry = job.retries and ending.state in job.retry_on and not job.cancel_requested
    if may_retry and job.try_number < (max_tries := job.retries + 1 + _requeues(job)):
        text = f"Queued for try {job.try_number + 1} of {max_tries}"
        retry = Change(job.pk, text, cause=ending.cause)
        return [(Move.END_PROVISIONALLY, change), (Move.RETRY, retry)]
    if ending.state == JobState.LOST and any(each.presumed_lost for each in parts):
        provisional = change._replace(text="Lost, but it may yet be found")
        return [] if is_known_lost else [(Move.END_PROVISIONALLY, provisional)]
    return [(Move.END, change._replace(text="Lost for good") if is_known_lost else change)]


def _why_it_runs_again(job: Job, parts: Sequence[Attempt]) -> Cause | None:
    """Return why the try does not count, if it was ended through no fault of the job's."""
    # However it then ended: a script that has requeued itself may exit before it is stopped.
    if any(each.stop_cause == Cause.REQUEUED for each in parts):
        return Cause.REQUEUED
    # A script may exit with 0 because its tasks on another node have saved and gone.
    never_ran = all(each.cause == Cause.NODE_UNHEALTHY for each in parts)
    causes = (Cause(each.cause) for each in parts if each.cause in BLAMELESS)
    return next(causes, None) if never_ran or may_requeue(job.sbatch or {}) else None


def _queued_again(cause: Cause, parts: Sequence[Attempt]) -> str:
    if cause == Cause.REQUEUED:
        return "Queued again, as was asked"
    part = next(each for each in parts if each.cause == cause)
    why = {
        Cause.PREEMPTED: f"it was preempted for job {part.preempted_for}",
        Cause.MAINTENANCE: "it made way for maintenance",
        Cause.NODE_UNHEALTHY: f"{part.node_name} failed its health check",
        Cause.STUCK: "its pods could not start",
    }
    return f"Queued again, using no retry: {why[cause]}"


def _try_ending(job: Job, parts: Sequence[Attempt]) -> Ending:
    """A try ends as its first failing part did, not as the parts that were stopped for it."""
    at = max(each.ended_at for each in parts if each.ended_at)
    first = min(_without_idle_holders(parts) if job.runs_once else parts, key=_blame)
    state, cause = JobState(first.outcome), Cause(first.cause)
    if job.cancel_requested and (first.presumed_lost or state == JobState.CANCELLED):
        state, cause = JobState.CANCELLED, Cause.CANCELLED
    elif state == JobState.CANCELLED and cause == Cause.NODE_SILENT:
        detail = "it was stopped because one of its nodes fell silent"
        return Ending(JobState.LOST, cause, at, detail=detail)
    return Ending(state, cause, at, first.exit_code, first.signal, first.detail)


def _first(parts: Sequence[Attempt]) -> Attempt:
    return min(parts, key=lambda each: each.rank)


def _without_idle_holders(parts: Sequence[Attempt]) -> Sequence[Attempt]:
    """Leave out the nodes whose ending cannot have touched the script, which had exited by then."""
    if (script := _first(parts)).cause != Cause.EXITED or not (exited_at := script.ended_at):
        return parts

    def matters(part: Attempt) -> bool:
        is_earlier = bool(part.ended_at and part.ended_at < exited_at)
        was_released = part.cause == Cause.SCRIPT_ENDED
        return part.outcome == JobState.OUT_OF_MEMORY or (is_earlier and not was_released)

    return [script, *filter(matters, parts)]


def _requeues(job: Job) -> int:
    """Count the tries that used up no retry."""
    requeued = job.attempts.filter(Q(stop_cause=Cause.REQUEUED) | Q(cause__in=BLAMELESS))
    return requeued.values("try_number").distinct().count() if job.try_number > 1 else 0


def _blame(attempt: Attempt) -> tuple[bool, bool, datetime | None]:
    outcome = attempt.outcome
    return outcome == JobState.SUCCEEDED, outcome == JobState.CANCELLED, attempt.ended_at


def _supersede(job_ids: Collection[int]) -> None:
    """Retire the retried jobs' attempts. One that was only presumed lost is killed on sight."""
    for some in batches(job_ids):
        attempts = Attempt.objects.current().filter(job__in=some)
        attempts.unsettled().filter(stop_cause="").update(stop_cause=Cause.SUPERSEDED)
        job = Job.objects.filter(pk=OuterRef("job"))
        as_it_was = {f"try_{name}": job.values(name) for name in ("pool", "cpus", "gpus")}
        attempts.update(superseded=True, **as_it_was)
        ExternalJob.objects.filter(job__in=some).delete()


def _columns(ending: Ending) -> dict[str, Any]:
    columns = ending._asdict()
    columns["outcome"], columns["ended_at"] = columns.pop("state"), columns.pop("at")
    return columns
