"""Shunter's own jobs, as Slurm's list shows them: confirmed, started, ended or gone."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from core.batches import batches
from scheduler.executors.slurm import endings, profiles, seen_tries
from scheduler.executors.slurm.formats import sbatch
from scheduler.executors.slurm.formats.queue import QUEUED, Entry
from scheduler.models import Attempt, Cause, Cluster, DispatchState, EventKind
from scheduler.services import attempts, events, lifecycle
from scheduler.services.lifecycle import Change, Ending, Move


class SubmittedJobMatcher:
    """Finds Shunter's own jobs among Slurm's, by id or else by the marker in the comment."""

    def __init__(self, cluster: Cluster, entries: Sequence[Entry]) -> None:
        self.cluster = cluster
        self.others: list[Entry] = []
        self.strays: list[Entry] = []
        """The active entries of tries that were superseded or given up."""
        self._listed: dict[int, Entry] = {}

        self._attempts = list(self._tracked())
        by_label = {each.job.external.label: each for each in self._attempts}
        unconfirmed = {each.key.hex: each for each in self._attempts if not each.job.external.label}
        keys = {entry.label: key for entry in entries if (key := sbatch.key_in(entry.comment))}
        unwanted = Attempt.objects.filter(Q(superseded=True) | ~Q(stop_cause=""))
        stopped = {
            key.hex
            for some in batches(keys.values())
            for key in unwanted.filter(key__in=some).values_list("key", flat=True)
        }
        for entry in entries:
            key = keys.get(entry.label, "")
            attempt = by_label.get(entry.label) or unconfirmed.get(key)
            if (
                key
                and entry.was_refused
                and (not attempt or attempt.delivery == DispatchState.ASSIGNED)
            ):
                continue  # Slurm's record of a refusal that sbatch has already told of.
            # Anyone can read a marker in squeue, and put it on a job of their own.
            if attempt and attempt.job.external.account == entry.account[:64]:
                self._listed.setdefault(attempt.pk, entry)
            elif key not in stopped:
                self.others.append(entry)
            elif entry.is_active:
                self.strays.append(entry)

    def with_output(self) -> list[tuple[Attempt, int]]:
        """Return the started attempts, with their numbers. Ended ones stay: NFS may be late."""
        return [
            (attempt, number)
            for attempt in self._attempts
            for entry in [self._listed.get(attempt.pk)]
            if (
                number := entry.started_at and entry.number
                if entry
                else attempt.job.external.number
            )
        ]

    def follow(self) -> dict[int, Entry]:
        """Move each job as Slurm lists it, and return the entries by job id. Pools are locked."""
        tracked, now = list(self._tracked()), timezone.now()
        listed = {each: self._listed[each.pk] for each in tracked if each.pk in self._listed}
        found = [each for each, entry in listed.items() if _confirm(each, entry)]
        seen_tries.take_back([each.job_id for each in found])
        text = "Listed by Slurm after all"
        lifecycle.apply(Move.FIND_QUEUED, [Change(each.job_id, text) for each in found])
        for each in found:
            each.job.refresh_from_db(fields=["state", "started_at"])
        _start_or_requeue(listed)

        changed = [each for each, entry in listed.items() if _end(each, entry)]
        changed += [each for each in tracked if each not in listed and _miss(each, now)]
        ends = {each: each.ended_at if each in listed else self.cluster.seen_at for each in changed}
        seen_tries.keep({each.job_id: at or now for each, at in ends.items()})
        attempts.settle(changed)
        return {each.job_id: entry for each, entry in listed.items()}

    def _tracked(self) -> QuerySet[Attempt]:
        links = self.cluster.jobs.filter(mirrored=False, gone_at=None)
        current = Attempt.objects.current().filter(job__in=links.values("job"))
        found = current.select_related("job__external", "job__pool")
        return found.defer("job__command", "job__env", "job__after")


def receive(attempt: Attempt, number: int) -> None:
    """Record that Slurm has the job, by sbatch's word or by its list. The pool is locked."""
    link = attempt.job.external
    attempts.update(link, label=str(number), number=number, refused=False, due_at=None)
    attempts.update(attempt, delivery=DispatchState.RECEIVED, number=number)
    events.record([attempt.job], EventKind.HANDED_OVER, f"Handed to Slurm, as {number}")


def _confirm(attempt: Attempt, entry: Entry) -> bool:
    """Record that Slurm lists the job, and return whether that takes back a loss."""
    job, was_lost = attempt.job, attempt.presumed_lost
    if not job.external.label:
        receive(attempt, entry.number)
    hosts = entry.hosts or job.external.hosts
    attempts.update(job.external, priority=entry.priority, hosts=hosts, suspended=bool(entry.pause))
    if was_lost:
        attempts.reopen(attempt)
    return was_lost and not job.final


def _start_or_requeue(listed: Mapping[Attempt, Entry]) -> None:
    started, requeued = [], {}
    for attempt, entry in listed.items():
        job = attempt.job
        if job.is_queued and (at := endings.moment(entry.started_at)):
            attempts.update(attempt, node_name=entry.hosts[:128], started_at=at)
            job.started_at, job.time_limit_s = at, entry.time_limit_s
            job.save(update_fields=["time_limit_s"])
            started.append(Change(job.pk, f"Started on {entry.hosts}", at))
        elif job.is_running and entry.state == QUEUED:
            requeued[job.pk] = endings.requeued_at(entry)
    lifecycle.apply(Move.START, started)
    seen_tries.keep(requeued)
    text = "Queued again by Slurm"
    lifecycle.apply(Move.REQUEUE, [Change(pk, text, cause=Cause.EXTERNAL) for pk in requeued])


def _end(attempt: Attempt, entry: Entry) -> bool:
    """Close the attempt if Slurm lists it as over, and return whether that was news."""
    if is_news := attempt.is_open and not entry.is_active:
        _close(attempt, endings.listed(entry, attempt.stop_cause))
    return is_news


def _miss(attempt: Attempt, now: datetime) -> bool:
    """Deal with a job that Slurm does not list, and return whether it is newly lost."""
    link = attempt.job.external
    if attempt.ended_at:
        # A lost job is watched for as long as it may be found, even if it has been cancelled.
        is_old = now - attempt.ended_at > timedelta(seconds=settings.SHUNTER_LOST_FINAL_S)
        if attempt.job.final and (is_old or not attempt.presumed_lost):
            attempts.update(attempt, presumed_lost=False)
            attempts.update(link, gone_at=now)
        return False
    if attempt.delivery == DispatchState.RECEIVED:
        _close(attempt, endings.unlisted(now), presumed_lost=True)
        profiles.mark_lost([attempt.job_id], now)
    elif attempt.delivery == DispatchState.SENT and link.due_at and link.due_at < now:
        _close(attempt, endings.unlisted(now, endings.UNCONFIRMED), presumed_lost=True)
    return not attempt.is_open


def _close(attempt: Attempt, ending: Ending, *, presumed_lost: bool = False) -> None:
    # One that never ran has used nothing, however long ago it was handed over.
    started_at = attempt.job.started_at or ending.at
    attempts.close(attempt, ending, presumed_lost=presumed_lost, started_at=started_at)
