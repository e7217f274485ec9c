"""Shunter's own jobs, as Slurm's list shows them: confirmed, started, ended or gone."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from core.batches import batches
from scheduler.executors.slurm.formats import sbatch
from scheduler.executors.slurm.formats.queue import QUEUED, Entry
from scheduler.executors.slurm.mirror import MAY_RETURN_FOR, VANISHED, moment
from scheduler.models import Attempt, Cluster, Delivery, EventKind, ExternalJob, JobState
from scheduler.services import profiles, transitions

UNCONFIRMED = (
    "sbatch gave no clear answer and Slurm does not list it, so it may or may not have run"
)


class SubmittedJobMatcher:
    """Tells Slurm's entries apart, by their ids or else by the markers in their comments."""

    def __init__(self, cluster: Cluster, entries: Sequence[Entry]) -> None:
        self.cluster = cluster
        self.others: list[Entry] = []
        self.strays: list[Entry] = []
        """Of tries that have been superseded, and still active."""
        self._listed: dict[int, Entry] = {}

        self._attempts = list(self._tracked())
        by_label = {each.job.external.label: each for each in self._attempts}
        unconfirmed = {each.key.hex: each for each in self._attempts if not each.job.external.label}
        keys = {entry.label: key for entry in entries if (key := sbatch.key_in(entry.comment))}
        superseded = {
            key.hex
            for some in batches(keys.values())
            for key in Attempt.objects.filter(key__in=some, superseded=True).values_list(
                "key", flat=True
            )
        }
        for entry in entries:
            key = keys.get(entry.label, "")
            attempt = by_label.get(entry.label) or unconfirmed.get(key)
            # Anyone can read a marker in squeue, and put it on a job of their own.
            if attempt and attempt.job.external.account == entry.account[:64]:
                self._listed.setdefault(attempt.pk, entry)
            elif key not in superseded:
                self.others.append(entry)
            elif entry.is_active:
                self.strays.append(entry)

    def with_output(self) -> list[tuple[Attempt, int]]:
        """Each with its number. For as long as Slurm lists it, since NFS may show the end late."""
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
        """The pools are locked. Returns the entries by job id."""
        jobs, now = {}, timezone.now()
        for attempt in self._tracked():
            if entry := self._listed.get(attempt.pk):
                jobs[attempt.job_id] = entry
                _confirm(attempt, entry)
                _advance(attempt, entry)
            else:
                _miss(attempt, now)
        return jobs

    def _tracked(self) -> QuerySet[Attempt]:
        links = self.cluster.jobs.filter(mirrored=False, gone_at=None)
        current = Attempt.objects.current().filter(job__in=links.values("job"))
        found = current.select_related("job__external", "job__pool")
        return found.defer("job__command", "job__env", "job__after")


def receive(attempt: Attempt, number: int) -> None:
    """Slurm has the job, by sbatch's word or by its list. The job's pool is locked."""
    _update(attempt.job.external, label=str(number), number=number, refused=False, due_at=None)
    _update(attempt, delivery=Delivery.RECEIVED)
    transitions.note(attempt.job, EventKind.HANDED_OVER, f"Handed to Slurm, as {number}")


def _confirm(attempt: Attempt, entry: Entry) -> None:
    job = attempt.job
    if not job.external.label:
        receive(attempt, entry.number)
    if attempt.presumed_lost:
        _update(attempt, ended_at=None, outcome="", presumed_lost=False, detail="")
        if job.state == JobState.LOST:
            afresh = {"started_at": None, "finished_at": None, **transitions.NOT_ENDED}
            text = "Listed by Slurm after all"
            transitions.move(job, EventKind.FOUND, text, by=None, state=JobState.QUEUED, **afresh)
    _update(job.external, priority=entry.priority, hosts=entry.hosts or job.external.hosts)


def _advance(attempt: Attempt, entry: Entry) -> None:
    job = attempt.job
    if not attempt.is_open:
        return
    if job.is_queued and entry.started_at:
        started = {"started_at": moment(entry.started_at)}
        _update(attempt, node_name=entry.hosts[:128], **started)
        fields = {"time_limit_s": entry.time_limit_s, "reason": None, "held": False, **started}
        text = f"Started on {entry.hosts}"
        transitions.move(job, EventKind.STARTED, text, by=None, state=JobState.RUNNING, **fields)
    elif job.is_running and entry.state == QUEUED:
        text = "Queued again by Slurm"
        transitions.move(job, EventKind.REQUEUED, text, state=JobState.QUEUED, started_at=None)
    if not entry.is_active:
        at, exit_code, signal, detail = entry.ending
        ending = {"exit_code": exit_code, "signal": signal, "detail": detail}
        _close(attempt, JobState(entry.state), moment(at) or timezone.now(), **ending)


def _miss(attempt: Attempt, now: datetime) -> None:
    link = attempt.job.external
    if attempt.presumed_lost:
        if attempt.ended_at and now - attempt.ended_at > MAY_RETURN_FOR:
            _update(attempt, presumed_lost=False)
            _update(link, gone_at=now)
    elif not attempt.is_open:
        _update(link, gone_at=now)
    elif attempt.delivery == Delivery.RECEIVED:
        _close(attempt, JobState.LOST, now, detail=VANISHED, presumed_lost=True)
        profiles.give_up([attempt.job_id], now)
    elif attempt.delivery == Delivery.SENT and link.due_at and link.due_at < now:
        _close(attempt, JobState.LOST, now, detail=UNCONFIRMED, presumed_lost=True)


def _close(attempt: Attempt, outcome: JobState, at: datetime, **fields: Any) -> None:
    # One that never ran has used nothing, however long ago it was handed over.
    started_at = attempt.job.started_at or at
    _update(attempt, outcome=outcome, started_at=started_at, ended_at=at, **fields)
    transitions.settle(attempt)


def _update(row: Attempt | ExternalJob, **fields: Any) -> None:
    if changes := {name: to for name, to in fields.items() if to != getattr(row, name)}:
        for name, value in changes.items():
            setattr(row, name, value)
        row.save(update_fields=list(changes))
