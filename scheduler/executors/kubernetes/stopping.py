"""Stopping a job's pods, and ending its try once they are gone."""

from datetime import timedelta

from django.utils import timezone

from scheduler.executors.kubernetes import admission, endings, logs
from scheduler.executors.kubernetes.client import unless_gone
from scheduler.executors.kubernetes.formats.objects import Workload
from scheduler.executors.kubernetes.runs import Context, Run
from scheduler.models import Cause, DispatchState, EventKind, Job, JobState, KubernetesObject
from scheduler.models.states import REQUEUING
from scheduler.services import attempts, events
from scheduler.services.lifecycle import Ending

TIME_FOR_EXIT_HANDLER = timedelta(minutes=2)
FIRST_DELAY_S, MAX_DELAY_S = 30, 3600
"""A stuck job waits twice as long after each try."""


def requeue(context: Context, run: Run, cause: Cause, text: str) -> None:
    """Have the job stopped and queued again. Later passes see to it."""
    if not run.is_stopping:
        with context.holder.writing() as pool:
            events.record([run.job], EventKind.STOPPING, text, cause=cause)
            attempts.stop(pool, [run.job.pk], cause)


def stop(context: Context, run: Run, workload: Workload) -> None:
    """Suspend someone's Job that is to run again, and delete any other object."""
    client, job = context.client, run.job
    is_kept = job.is_adopted and workload.is_job and run.stop_cause in REQUEUING
    if is_kept and not job.cancel_requested:
        _suspend(context, run, workload)
    elif _runs_exit_handler(run, workload):
        if not workload.is_shutting_down:  # Argo ignores a shutdown while it is suspended.
            change_spec(context, workload, shutdown="Stop", suspend=False)
    else:
        logs.read_all(context, run)
        client.delete(workload.path, workload.uid)


def end_when_gone(context: Context, run: Run, last: Workload | None) -> None:
    """End the try of a job whose object no longer exists. `last` is how it was last seen."""
    now, kind = timezone.now(), run.row.kind if run.row else "Job"
    never_admitted = run.parts and run.parts[0].delivery == DispatchState.ASSIGNED
    if last and last.outcome:
        ending = endings.of(last.outcome, context.state.pods_of(run.uid))
    elif run.is_stopping:
        ending = _stopped(run)
    elif last or (never_admitted and not (run.row and run.row.unqueued)):
        ending = Ending(JobState.CANCELLED, Cause.EXTERNAL, now, detail=f"its {kind} was deleted")
    else:
        detail = f"its {kind} was deleted while Shunter could not watch, so its ending is unknown"
        ending = Ending(JobState.LOST, Cause.UNLISTED, now, detail=detail)
    end_once_empty(context, run, ending)


def end_once_empty(context: Context, run: Run, ending: Ending) -> None:
    """End the try, unless a pod is still there. Only this frees the job's room."""
    if context.state.has_live_pods(run.uid):
        return
    logs.read_all(context, run)
    is_workflow = run.row and run.row.kind != "Job"
    if is_workflow and run.is_stopping and ending.state != JobState.SUCCEEDED:
        ending = _stopped(run)  # Argo calls one that was shut down failed.
    with context.holder.writing() as pool:
        job = pool.jobs.get(pk=run.job.pk)
        if is_workflow or not run.parts:
            attempts.end_at_once([job.pk], ending)
        else:
            parts = list(job.attempts.open().current())
            attempts.close_all(dict.fromkeys(parts, ending))
            _delay_if_stuck(job, ending)
            attempts.settle(parts)
        KubernetesObject.objects.filter(job=job).update(stuck="", stuck_since=None)
        if run.row and run.row.unqueued and ending.cause in REQUEUING:
            KubernetesObject.objects.filter(job=job).update(unqueued=False, fingerprint="")
        elif ending.cause == Cause.REQUEUED and pool.jobs.queued().filter(pk=job.pk).update(
            held=True
        ):
            # Or Shunter would at once undo what someone has just done.
            events.record([job], EventKind.HELD, "Held, since someone suspended its Job")


def _delay_if_stuck(job: Job, ending: Ending) -> None:
    if ending.cause == Cause.STUCK:
        times = job.attempts.filter(cause=Cause.STUCK, rank=0).count()
        delay_s = min(FIRST_DELAY_S * 2 ** min(times - 1, 20), MAX_DELAY_S)
        job.not_before = ending.at + timedelta(seconds=delay_s)
        job.save(update_fields=["not_before"])


def _suspend(context: Context, run: Run, workload: Workload) -> None:
    # The watch may not yet show the admission, and so still show it as suspended.
    if workload.admission != run.key and (raw := context.client.find(workload.path)):
        workload = Workload.of(workload.resource, raw)
    if not workload.is_suspended:
        logs.read_all(context, run)
        change_spec(context, workload, suspend=True)
    elif workload.is_quiet and context.state.workloads.get(run.uid, workload).is_suspended:
        admission.withdraw(context, workload)
        end_once_empty(context, run, _stopped(run))


def _runs_exit_handler(run: Run, workload: Workload) -> bool:
    """A deleted Workflow would not run it, and so would never give its testbed back."""
    has_run = not workload.is_suspended or workload.admission == run.key
    stop_by = next((part.stop_by for part in run.parts if part.stop_by), None)
    has_time = stop_by and timezone.now() < stop_by + TIME_FOR_EXIT_HANDLER
    return bool(not workload.is_job and workload.has_exit_handler and has_run and has_time)


def change_spec(context: Context, workload: Workload, **spec: object) -> None:
    with unless_gone():
        context.client.patch(workload.path, {"metadata": {"uid": workload.uid}, "spec": spec})


def _stopped(run: Run) -> Ending:
    cause = Cause(run.stop_cause or Cause.CANCELLED)
    detail = run.row.stuck if run.row and cause == Cause.STUCK else ""
    return Ending(JobState.CANCELLED, cause, timezone.now(), detail=detail)
