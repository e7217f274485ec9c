"""Jobs, as the engine sees them."""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from django.db.models import Case, QuerySet, TextField, When
from django.db.models.functions import Cast

from core.batches import batches
from scheduler import engine
from scheduler.engine.node_rules import NodeRules
from scheduler.engine.run_times import UNKNOWN_S
from scheduler.engine.snapshot import Condition, NodeChoice
from scheduler.models import Job, Launch, Pool
from scheduler.queries import unix_accounts
from scheduler.sbatch.values import hosts


class JobRow(NamedTuple):
    """The columns that a cycle reads. Model instances would take eight times as long."""

    id: int
    name: str
    owner_id: int | None
    priority: int
    nodes: int
    cpus: int
    memory_mb: int | None
    gpus: int
    time_limit_s: int | None
    dataset: str
    array_id: int | None
    after_outcome: str
    launch: str
    nodelist: str
    exclude: str
    grace_s: int | None
    expected_s: int | None
    reason_id: int | None
    effective_priority: int
    labels: str
    after: str
    queued_since: str
    not_before: str | None
    held: str
    exclusive: str
    conditions: str | None
    preemptible: str
    promise: str | None
    node_rules: str | None


AS_TEXT = JobRow._fields[JobRow._fields.index("labels") :]
"""Django would convert these for each row. Read as text, equal values are converted once."""
TRUE = ("true", "1")


class JobReader:
    """Turns rows into the engine's jobs. Jobs of one shape share its parts, which saves time."""

    def __init__(self) -> None:
        self.owners: dict[int, unix_accounts.Submitter] = {}
        self._requests: dict[engine.Request, engine.Request] = {}

    def convert(self, rows: Sequence[JobRow]) -> list[engine.Job]:
        owner_ids = filter(None, {row.owner_id for row in rows} - self.owners.keys())
        self.owners |= unix_accounts.submitters(owner_ids)
        shape_of, after_of, timestamp = cache(self._shape), cache(_after), cache(_timestamp)
        jobs, with_choice = [], cache(_with_choice)
        for row in rows:
            owner, request = shape_of(
                row.owner_id, row.nodes, row.cpus, row.memory_mb, row.gpus, row.labels
            )
            needs_steps = row.nodes > 1 and row.launch == Launch.ONCE
            exact_cpus = row.cpus if row.exclusive in TRUE else None
            if needs_steps or row.nodelist or row.exclude or exact_cpus or row.node_rules:
                choice = row.nodelist, row.exclude, exact_cpus, needs_steps, row.node_rules
                request = with_choice(request, *choice)
            job = engine.Job(  # By position, which is twice as quick.
                row.id or 0,
                request,
                row.priority,
                timestamp(row.queued_since),
                row.held in TRUE,
                owner,
                row.name,
                row.time_limit_s,
                row.dataset,
                after_of(row.after, row.after_outcome, row.conditions),
                timestamp(row.not_before) if row.not_before else None,
                row.array_id,
                row.grace_s or 0,
                row.preemptible in TRUE,
                _promise(row.promise) if row.promise else None,
                row.expected_s or row.time_limit_s or UNKNOWN_S,
            )
            jobs.append(job)
        return jobs

    def _shape(
        self,
        owner_id: int | None,
        nodes: int,
        cpus: int,
        memory: int | None,
        gpus: int,
        labels: str,
    ) -> tuple[str, engine.Request]:
        owner = self.owners.get(owner_id or 0, unix_accounts.NOBODY)
        wanted = json_list(labels)
        request = engine.Request(nodes, cpus, memory or 0, gpus, owner.standing, wanted)
        return owner.name, self._requests.setdefault(request, request)


def read_rows(jobs: QuerySet[Job]) -> list[JobRow]:
    return list(map(JobRow._make, jobs.values_list(*_columns())))


def stream_rows(jobs: QuerySet[Job], rows_at_once: int) -> Iterator[JobRow]:
    return map(JobRow._make, jobs.values_list(*_columns()).iterator(rows_at_once))


def _columns() -> list[str | Cast]:
    return [Cast(name, TextField()) if name in AS_TEXT else name for name in JobRow._fields]


def read_queued_rows(pool: Pool, job_ids: Collection[int]) -> Iterator[JobRow]:
    """Yield the rows of those of the jobs that await a cycle of the pool."""
    for some in batches(job_ids):
        # As a plain filter, the condition would lead SQLite through the pool's whole queue.
        jobs = Job.objects.alias(awaits=Case(When(pool.awaits_cycle, 1)))
        yield from read_rows(jobs.filter(pk__in=some, awaits=1))


def still_queued(pool: Pool, job_ids: Collection[int]) -> dict[int, engine.Job]:
    return {job.id: job for job in JobReader().convert([*read_queued_rows(pool, job_ids)])}


def of_rows(jobs: QuerySet[Job]) -> list[engine.Job]:
    return JobReader().convert(read_rows(jobs))


def of_jobs(jobs: Sequence[Job]) -> list[engine.Job]:
    """Convert model instances, saved or not."""
    values, texts = attrgetter(*JobRow._fields[: -len(AS_TEXT)]), attrgetter(*AS_TEXT)
    return JobReader().convert([JobRow(*values(j), *map(_as_text, texts(j))) for j in jobs])


@lru_cache(maxsize=1024)
def json_list(text: str) -> tuple[Any, ...]:
    return tuple(json.loads(text))


def _as_text(value: object) -> Any:
    if value is None or isinstance(value, datetime):
        return value and str(value)
    return json.dumps(value)


def _with_choice(
    request: engine.Request,
    nodelist: str,
    exclude: str,
    exact_cpus: int | None,
    needs_steps: bool,
    node_rules: str | None,
) -> engine.Request:
    among, excluded = frozenset(hosts(nodelist)) or None, frozenset(hosts(exclude))
    rules = NodeRules.from_json(json.loads(node_rules)) if node_rules else None
    return request._replace(choice=NodeChoice(among, excluded, exact_cpus, needs_steps, rules))


def _after(job_ids: str, outcome: str, conditions: str | None) -> engine.After | None:
    if not (ids := tuple(json.loads(job_ids))):
        return None
    if not (stored := conditions and json.loads(conditions)):
        return engine.After(ids, outcome)
    parts = tuple(Condition(tuple(each["jobs"]), each["outcome"]) for each in stored["of"])
    return engine.After(ids, outcome, parts, stored["need"] == "all")


def _promise(text: str) -> engine.Promise:
    stored = json.loads(text)
    places = tuple(engine.Placement(node, tuple(gpus)) for node, gpus in stored["placements"])
    return engine.Promise(places, stored["by"], tuple(stored["waits_for"]))


def _timestamp(text: str) -> float:
    moment = datetime.fromisoformat(text)
    # SQLite keeps times in UTC, without saying so.
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
