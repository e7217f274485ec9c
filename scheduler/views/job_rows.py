"""The rows of a table of jobs: a job each, or a folded array."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from django.contrib.auth.models import User

from scheduler.models import Job
from scheduler.queries.array_folds import Fold


class Row(NamedTuple):
    job: Job
    """In an array's row, the next of its jobs to start if any waits."""
    fold: Fold | None = None


def rows_of(jobs: Iterable[Job], folds: Mapping[int, Fold], viewer: User) -> list[Row]:
    """Pair the jobs of a folded list with their arrays' counts."""
    rows = [Row(job, folds.get(job.array_id or 0)) for job in jobs]
    waiting_ids = {job.pk: fold.waiting_id for job, fold in rows if fold and fold.waiting_id}
    others = [waiting_id for pk, waiting_id in waiting_ids.items() if waiting_id != pk]
    waiting = Job.objects.listed().seen_by(viewer).in_bulk(others)
    return [Row(waiting.get(waiting_ids.get(job.pk), job), fold) for job, fold in rows]
