"""Telling Slurm: submit, cancel, hold and release. Each order is read from the rows."""

import pwd
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db.models import F, QuerySet
from django.utils import timezone

from scheduler import engine
from scheduler.executors.slurm import follow, submission
from scheduler.executors.slurm.commands import NoAnswer, NotRun, SlurmError, words
from scheduler.executors.slurm.formats import sbatch
from scheduler.executors.slurm.formats.queue import Entry
from scheduler.executors.slurm.formats.reasons import NAME
from scheduler.executors.slurm.locks import ClusterLock
from scheduler.models import Attempt, Delivery, EventKind, ExternalJob, Job, JobState
from scheduler.services import handovers, transitions, wakeups

SHORTEST_REST, LONGEST_REST = timedelta(minutes=1), timedelta(hours=1)


def give(claim: ClusterLock) -> bool:
    """Returns whether Slurm was told anything. What is too much for one turn waits for the next."""
    _offer_again(claim)
    ours = Attempt.objects.open().filter(external=True, job__external__cluster=claim.cluster)
    ours = ours.select_related("job__external", "job__pool")
    received = ours.filter(delivery=Delivery.RECEIVED)
    told = _cancel(claim, received.filter(stop=True, job__external__due_at=None))
    for attempt in received.filter(job__state=JobState.QUEUED).exclude(
        job__held=F("job__external__held")
    ):
        told |= _hold(claim, attempt.job)
    deadline = time.monotonic() + settings.SHUNTER_SLURM_POLL_S
    for attempt in ours.filter(delivery=Delivery.ASSIGNED, job__external__refused=False):
        told |= time.monotonic() < deadline and _submit(claim, attempt)
    return told


def stop_strays(claim: ClusterLock, strays: Sequence[Entry]) -> None:
    for entry in strays:
        _tell(claim, entry.account, "scancel", entry.label)


def _cancel(claim: ClusterLock, attempts: Iterable[Attempt]) -> bool:
    told = False
    for link in (attempt.job.external for attempt in attempts):
        if _tell(claim, link.account, "scancel", link.label):
            told = bool(ExternalJob.objects.filter(pk=link.pk).update(due_at=timezone.now()))
    return told


def _hold(claim: ClusterLock, job: Job) -> bool:
    # Root's plain `hold` could be released only by an admin.
    verb = "uhold" if job.held else "release"
    done = _tell(claim, job.external.account, "scontrol", verb, job.external.label)
    return done and bool(ExternalJob.objects.filter(pk=job.pk).update(held=job.held))


def _tell(claim: ClusterLock, account: str, *command: str) -> bool:
    """As the job's account, which can do nothing to another's job that has the same id."""
    with suppress(KeyError, NotRun):
        return not claim.commands.run(command, pwd.getpwnam(account)).returncode
    return False


def _submit(claim: ClusterLock, attempt: Attempt) -> bool:
    job = attempt.job
    try:
        account = submission.account_for(job)
    except submission.NoAccount as refusal:
        return _refuse(claim, attempt, Delivery.ASSIGNED, "account", str(refusal))
    # From here on, a crash leaves the attempt `sent`, and sbatch is never run for it again.
    with claim.writing():
        if not _at(attempt, Delivery.ASSIGNED).update(delivery=Delivery.SENT):
            return False
        patience = timedelta(seconds=3 * settings.SHUNTER_SLURM_TIMEOUT_S)
        link = ExternalJob.objects.filter(pk=job.pk)
        link.update(account=account.pw_name, due_at=timezone.now() + patience)

    try:
        marker = sbatch.marker(attempt.key.hex)
        done = submission.submit(claim.commands, claim.cluster, job, account, marker)
    except NotRun as error:
        return _refuse(claim, attempt, Delivery.SENT, "refused", str(error))
    except NoAnswer as error:
        # sbatch itself keeps trying while Slurm's queue is full.
        if "sleeping and retrying" in error.words:
            return _refuse(claim, attempt, Delivery.SENT, "refused", "Slurm's queue is full")
        raise

    said, number = words(done.stderr), done.stdout.decode().strip().partition(";")[0]
    if not done.returncode and number.isdecimal():
        with claim.writing():
            follow.receive(_at(attempt, Delivery.SENT).select_related("job").get(), int(number))
        return True
    failure = sbatch.failure(said) if done.returncode > 0 else sbatch.Failure.UNSURE
    if failure is sbatch.Failure.REFUSED:
        said = said.replace("Batch job submission failed: ", "")
        return _refuse(claim, attempt, Delivery.SENT, "refused", f"Slurm refused it: {said}")
    if failure is sbatch.Failure.NEVER_SENT:
        with claim.writing():
            _unsend(attempt, Delivery.SENT)
    raise SlurmError(f"sbatch failed: {said or 'it gave no id'}")


def _refuse(claim: ClusterLock, attempt: Attempt, stage: Delivery, code: str, message: str) -> bool:
    """The marker stays on record, in case Slurm took the job after all."""
    job, now = attempt.job, timezone.now()
    with claim.writing() as pools:
        if _unsend(attempt, stage):
            rest = min(max(now - job.queued_since, SHORTEST_REST), LONGEST_REST)
            ExternalJob.objects.filter(pk=job.pk).update(refused=True, due_at=now + rest)
            reason = engine.Reason(NAME, code, message)
            handovers.explain(pools[job.pool_id], [job.pk], reason)
            if not job.events.filter(kind=EventKind.REFUSED).exists():
                transitions.note(job, EventKind.REFUSED, "Not taken by Slurm")
            wakeups.wake_pool(job.pool_id)
    return False


def _unsend(attempt: Attempt, stage: Delivery) -> bool:
    """Returns whether it still waits. Its owner may have cancelled or held it during sbatch."""
    if not _at(attempt, stage).update(delivery=Delivery.ASSIGNED):
        return False
    job = Job.objects.select_related("pool").get(pk=attempt.job_id)
    if job.cancel_requested or job.held:
        handovers.take_back(job)
        wakeups.wake_pool(job.pool_id)
    if job.cancel_requested:
        transitions.end(job, JobState.CANCELLED)
    return not (job.cancel_requested or job.held)


def _offer_again(claim: ClusterLock) -> None:
    """A refusal may pass, as a limit on submitted jobs does. Such a job goes through the chain."""
    due = claim.cluster.jobs.filter(gone_at=None, refused=True, due_at__lte=timezone.now())
    if due.exists():
        with claim.writing():
            for job in Job.objects.filter(pk__in=due.values("job")).select_related("pool"):
                handovers.take_back(job)
                wakeups.wake_pool(job.pool_id)


def _at(attempt: Attempt, stage: Delivery) -> QuerySet[Attempt]:
    return Attempt.objects.open().filter(pk=attempt.pk, delivery=stage)
