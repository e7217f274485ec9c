"""Jobs, as the engine sees them."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from typing import Any

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from scheduler import engine
from scheduler.models import Job
from scheduler.queries import accounts

PLAIN = (
    *("id", "name", "priority", "time_limit_s", "dataset", "array_id", "after_outcome"),
    *("owner_id", "nodes", "cpus", "memory_mb", "gpus"),
)
# Django would convert each of these for each row. As text, equal ones are converted once.
LISTS, TIMES = ("labels", "after"), ("queued_since", "not_before")
YES = (True, "true", "1")


class JobReader:
    """Jobs of one shape share its parts, which saves time here and in every cycle."""

    def __init__(self) -> None:
        self.owners: dict[int, accounts.Submitter] = {}
        self._requests: dict[engine.Request, engine.Request] = {}

    def read(self, jobs: QuerySet[Job], *more: str) -> Iterator[tuple[engine.Job, Any]]:
        """Each with a tuple of the further columns."""
        as_text = (Cast(name, TextField()) for name in (*LISTS, *TIMES, "held"))
        rows = list(jobs.values_list(*PLAIN, *as_text, *more))
        return zip(self.make(rows), (row[len(row) - len(more) :] for row in rows), strict=True)

    def make(self, rows: Sequence[Sequence[Any]]) -> list[engine.Job]:
        request_of, after_of, moment = cache(self._request), cache(_after), cache(_moment)
        jobs = []
        for row in rows:
            pk, name, priority, limit, dataset, array, outcome = row[:7]
            after, since, begin, held = row[13:17]
            owner, request = request_of(row[7:13])
            usual = pk or 0, request, priority, moment(since), held in YES, owner, name, limit
            rare = dataset, after_of(after, outcome), begin and moment(begin), array
            jobs.append(engine.Job._make(usual + rare))
        return jobs

    def _request(self, columns: Sequence[Any]) -> tuple[str, engine.Request]:
        owner_id, nodes, cpus, memory_mb, gpus, labels = columns
        if owner_id and owner_id not in self.owners:
            self.owners |= accounts.submitters([owner_id])
        owner, size = (
            self.owners.get(owner_id, accounts.NOBODY),
            (nodes, cpus, memory_mb or 0, gpus),
        )
        request = engine.Request(*size, owner.standing, tuple(json.loads(labels)))
        return owner.name, self._requests.setdefault(request, request)


def of_jobs(jobs: Sequence[Job]) -> list[engine.Job]:
    """For jobs that are in hand, saved or not."""
    plain, lists, times = (attrgetter(*names) for names in (PLAIN, LISTS, TIMES))
    rows = [
        (*plain(j), *map(json.dumps, lists(j)), *(at and str(at) for at in times(j)), j.held)
        for j in jobs
    ]
    return JobReader().make(rows)


def of_rows(jobs: QuerySet[Job]) -> list[engine.Job]:
    return [job for job, _ in JobReader().read(jobs)]


def _after(job_ids: str, outcome: str) -> engine.After | None:
    return engine.After(tuple(ids), outcome) if (ids := json.loads(job_ids)) else None


def _moment(text: str) -> float:
    """SQLite keeps times in UTC, without saying so."""
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
