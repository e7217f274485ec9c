"""How a job ended in Slurm, in the life cycle's terms."""

from datetime import UTC, datetime
from functools import lru_cache

from django.utils import timezone

from scheduler.executors.slurm.formats.queue import Entry
from scheduler.models import Cause, JobState
from scheduler.services.attempts import cause_of
from scheduler.services.lifecycle import Ending

VANISHED = "Slurm stopped listing it between two polls, so how it ended is not known"
UNCONFIRMED = (
    "sbatch gave no clear answer and Slurm does not list it, so it may or may not have run"
)


@lru_cache(maxsize=4096)
def at_second(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def moment(seconds: int | None) -> datetime | None:
    return None if seconds is None else at_second(seconds)


def listed(entry: Entry, stop_cause: str = "") -> Ending:
    """Return the ending of a job that Slurm lists as over."""
    at, exit_code, signal, detail = entry.ending
    cause = cause_of(entry.state, exit_code, stop_cause, lost=Cause.EXTERNAL)
    when = moment(at) or timezone.now()
    return Ending(JobState(entry.state), cause, when, exit_code, signal, detail)


def dropped(at: datetime) -> Ending:
    """Return the ending of a waiting task that was cancelled, of which Slurm keeps no record."""
    detail = "it was taken out of its array in Slurm"
    return Ending(JobState.CANCELLED, Cause.EXTERNAL, at, detail=detail)


def unlisted(at: datetime, detail: str = VANISHED) -> Ending:
    """Return the ending of a job that Slurm should list, and does not."""
    return Ending(JobState.LOST, Cause.UNLISTED, at, detail=detail)


def requeued_at(entry: Entry) -> datetime:
    """Return when the try before this one ended. Slurm dates a job anew as it requeues it."""
    return at_second(entry.submitted_at)
