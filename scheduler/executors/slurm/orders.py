"""Telling Slurm: submit, cancel, hold and release. Each order is read from the rows."""

import pwd
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from scheduler import engine
from scheduler.executors.slurm import follow, submission
from scheduler.executors.slurm.commands import NoAnswer, NotRun, SlurmError, words
from scheduler.executors.slurm.formats import sbatch
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.executors.slurm.formats.reasons import NAME
from scheduler.executors.slurm.locks import ClusterLock
from scheduler.models import Attempt, Cause, DispatchState, EventKind, ExternalJob, Job, JobState
from scheduler.queries import access
from scheduler.services import attempts, changes, events, reasons
from scheduler.services.lifecycle import Ending

MIN_RETRY_DELAY, MAX_RETRY_DELAY = timedelta(minutes=1), timedelta(hours=1)


def send(lock: ClusterLock) -> bool:
    """Send the orders, and return whether there were any. What is too much waits for next time."""
    _offer_again(lock)
    ours = Attempt.objects.open().filter(external=True, job__external__cluster=lock.cluster)
    ours = ours.select_related("job__external", "job__pool")
    received = ours.filter(delivery=DispatchState.RECEIVED)
    told = _cancel(lock, received.exclude(stop_cause="").filter(job__external__due_at=None))
    waiting = list(Job.objects.queued().filter(pk__in=received.values("job")).listed())
    barred = access.barred_jobs(waiting)
    for job in waiting:
        if (held := job.held or job.pk in barred) != job.external.held:
            told |= _set_held(lock, job, held)
    deadline = time.monotonic() + settings.SHUNTER_SLURM_POLL_S
    for attempt in ours.filter(delivery=DispatchState.ASSIGNED, job__external__refused=False):
        told |= time.monotonic() < deadline and _submit(lock, attempt)
    return told


def stop_strays(lock: ClusterLock, strays: Sequence[Entry]) -> None:
    for entry in strays:
        _tell(lock, entry.account, "scancel", entry.label)


def _cancel(lock: ClusterLock, stopping: Iterable[Attempt]) -> bool:
    told = False
    for link in (attempt.job.external for attempt in stopping):
        if _tell(lock, link.account, "scancel", link.label):
            told = bool(ExternalJob.objects.filter(pk=link.pk).update(due_at=timezone.now()))
    return told


def _set_held(lock: ClusterLock, job: Job, held: bool) -> bool:
    # Root's plain `hold` could be released only by an admin.
    verb = "uhold" if held else "release"
    done = _tell(lock, job.external.account, "scontrol", verb, job.external.label)
    return done and bool(ExternalJob.objects.filter(pk=job.pk).update(held=held))


def _tell(lock: ClusterLock, account: str, *command: str) -> bool:
    """Run a command as the job's account, which cannot touch another's job with the same id."""
    with suppress(KeyError, NotRun):
        return not lock.commands.run(command, pwd.getpwnam(account)).returncode
    return False


def _submit(lock: ClusterLock, attempt: Attempt) -> bool:
    job = attempt.job
    if why := access.barred_jobs([job]).get(job.pk):
        return _refuse(lock, attempt, DispatchState.ASSIGNED, "access", why)
    try:
        account = submission.account_for(job)
    except submission.NoAccount as refusal:
        return _refuse(lock, attempt, DispatchState.ASSIGNED, "account", str(refusal))
    # From here on, a crash leaves the attempt `sent`, and sbatch is never run for it again.
    with lock.writing():
        if not _at(attempt, DispatchState.ASSIGNED).update(delivery=DispatchState.SENT):
            return False
        timeout = timedelta(seconds=3 * settings.SHUNTER_SLURM_TIMEOUT_S)
        link = ExternalJob.objects.filter(pk=job.pk)
        link.update(account=account.pw_name, due_at=timezone.now() + timeout)

    try:
        marker = sbatch.marker(attempt.key.hex)
        done = submission.submit(lock.commands, lock.cluster, job, account, marker)
    except NotRun as error:
        return _refuse(lock, attempt, DispatchState.SENT, "refused", str(error))
    except NoAnswer as error:
        # sbatch itself keeps trying while Slurm's queue is full.
        if "sleeping and retrying" in error.words:
            return _refuse(lock, attempt, DispatchState.SENT, "refused", "Slurm's queue is full")
        raise

    said, number = words(done.stderr), done.stdout.decode().strip().partition(";")[0]
    if not done.returncode and number.isdecimal():
        with lock.writing():
            follow.receive(
                _at(attempt, DispatchState.SENT).select_related("job").get(), int(number)
            )
        return True
    failure = sbatch.failure(said) if done.returncode > 0 else sbatch.Failure.UNSURE
    if failure is sbatch.Failure.REFUSED:
        said = said.replace("Batch job submission failed: ", "")
        return _refuse(lock, attempt, DispatchState.SENT, "refused", f"Slurm refused it: {said}")
    if failure is sbatch.Failure.NEVER_SENT:
        with lock.writing():
            _unsend(attempt, DispatchState.SENT)
    raise SlurmError(f"sbatch failed: {said or 'it gave no id'}")


def _refuse(
    lock: ClusterLock, attempt: Attempt, stage: DispatchState, code: str, message: str
) -> bool:
    """Set the job aside for a while. Its marker is kept, in case Slurm took it after all."""
    job, now = attempt.job, timezone.now()
    with lock.writing() as pools:
        if _unsend(attempt, stage):
            delay = min(max(now - job.queued_since, MIN_RETRY_DELAY), MAX_RETRY_DELAY)
            ExternalJob.objects.filter(pk=job.pk).update(refused=True, due_at=now + delay)
            reason = engine.Reason(NAME, code, message)
            reasons.assign(pools[job.pool_id], [job.pk], reason)
            if not job.events.filter(kind=EventKind.REFUSED).exists():
                events.record([job], EventKind.REFUSED, "Not taken by Slurm")
            changes.request_cycle(job.pool_id)
    return False


def _unsend(attempt: Attempt, stage: DispatchState) -> bool:
    """Undo the sending, and return whether the job still waits: it may be cancelled or held now."""
    if not _at(attempt, stage).update(delivery=DispatchState.ASSIGNED):
        return False
    job = Job.objects.select_related("pool").get(pk=attempt.job_id)
    if job.cancel_requested or job.held:
        job.pool.kind.take_back(job)
    if job.cancel_requested:
        attempts.end_at_once([job.pk], Ending(JobState.CANCELLED, Cause.CANCELLED, timezone.now()))
    return not (job.cancel_requested or job.held)


def _offer_again(lock: ClusterLock) -> None:
    """Send refused jobs through the chain again, since a refusal such as a full queue may pass."""
    due = lock.cluster.jobs.filter(gone_at=None, refused=True, due_at__lte=timezone.now())
    if due.exists():
        with lock.writing():
            for job in Job.objects.filter(pk__in=due.values("job")).select_related("pool"):
                job.pool.kind.take_back(job)


def _at(attempt: Attempt, stage: DispatchState) -> QuerySet[Attempt]:
    return Attempt.objects.open().filter(pk=attempt.pk, delivery=stage)
