"""Every try of some jobs, as usage records."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from core.batches import batches
from profiling.models import ProfileRun
from scheduler.models import Attempt, ExternalTry, Job
from scheduler.queries.usage.records import Amounts, Record, node_names

USER, ACCOUNT = "user:", "account:"


class JobRow(NamedTuple):
    pk: int
    pool_id: int
    owner_id: int | None
    nodes: int
    cpus: int
    gpus: int
    submitted_at: datetime
    not_before: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    external__account: str | None
    external__hosts: str | None

    @property
    def holder(self) -> str:
        """An account that maps to no user is named itself, so that a later mapping can reach it."""
        if self.owner_id:
            return f"{USER}{self.owner_id}"
        return f"{ACCOUNT}{self.external__account or ''}"


class Hold(NamedTuple):
    """A try's part on one node, or a whole try in an outside system."""

    pool_id: int
    start: float
    end: float
    nodes: str
    cpus: int
    gpus: int
    is_first_part: bool = True
    suspended_s: float = 0
    cpu_time_s: float | None = None
    from_polls: bool = False

    def overlaps(self, other: "Hold") -> bool:
        return self.start == other.start or (self.start < other.end and other.start < self.end)

    @property
    def held_s(self) -> float:
        return max(self.end - self.start - self.suspended_s, 0)


class Profile(NamedTuple):
    """What was measured of all of a job's tries. The seconds are summed over its nodes."""

    covered_s: float = 0
    cpu_time_s: float = 0
    gpu_efficiency: float | None = None


def of_jobs(job_ids: Collection[int], now: datetime) -> Iterator[Record]:
    """Yield the jobs' records. A try that still runs counts up to `now`."""
    for some in batches(job_ids):
        jobs = map(JobRow._make, Job.objects.filter(pk__in=some).values_list(*JobRow._fields))
        attempts, stored, profiles = _attempts(some, now), _external_tries(some), _profiles(some)
        for job in jobs:
            from_sacct = [hold for hold in stored[job.pk] if not hold.from_polls]
            holds = _preferring(from_sacct, stored[job.pk])
            holds = _preferring(holds, [*attempts[job.pk], *_last_external(job, now)])
            yield from _records(job, holds, profiles.get(job.pk, Profile()))


def _attempts(job_ids: Sequence[int], now: datetime) -> defaultdict[int, list[Hold]]:
    """An outside system's current try is left out: its job says when that really began."""
    rows = Attempt.objects.filter(Q(external=False) | Q(superseded=True), job__in=job_ids)
    rows = rows.exclude(node_name="")
    sizes = Coalesce("try_cpus", "job__cpus"), Coalesce("try_gpus", "job__gpus")
    pool = Coalesce("try_pool", "node__pool", "job__pool")
    columns = ("job", "started_at", "ended_at", "node_name", "rank", *sizes, pool)
    found = defaultdict(list)
    for job_id, start, end, nodes, rank, cpus, gpus, pool_id in _rows(rows, *columns):
        count, times = len(node_names(nodes)), (start.timestamp(), (end or now).timestamp())
        found[job_id].append(Hold(pool_id, *times, nodes, cpus * count, gpus * count, rank == 0))
    return found


def _external_tries(job_ids: Sequence[int]) -> defaultdict[int, list[Hold]]:
    found = defaultdict(list)
    rows = ExternalTry.objects.filter(job__in=job_ids)
    for each in rows.annotate(in_pool=Coalesce("pool", "job__pool")):
        times = each.started_at.timestamp(), each.ended_at.timestamp()
        hold = Hold(
            each.in_pool, *times, each.hosts, each.cpus, each.gpus, from_polls=each.from_polls
        )
        found[each.job_id].append(
            hold._replace(suspended_s=each.suspended_s, cpu_time_s=each.cpu_time_s)
        )
    return found


def _last_external(job: JobRow, now: datetime) -> Iterator[Hold]:
    if job.started_at and job.external__hosts is not None:
        times = job.started_at.timestamp(), (job.finished_at or now).timestamp()
        size = job.nodes * job.cpus, job.nodes * job.gpus
        yield Hold(job.pool_id, *times, job.external__hosts, *size)


def _preferring(known: Sequence[Hold], seen: Sequence[Hold]) -> list[Hold]:
    """Add to the better known tries the others that were seen, in order of their start.

    The two may differ on when a try began: Slurm moves the start while its nodes power up.
    """
    holds = [*known, *(hold for hold in seen if not any(map(hold.overlaps, known)))]
    return sorted(holds, key=lambda hold: (hold.start, not hold.is_first_part))


def _profiles(job_ids: Sequence[int]) -> dict[int, Profile]:
    runs = ProfileRun.objects.of_jobs(job_ids).filter(covered_s__gt=0)
    found: dict[int, Profile] = {}
    # Slurm has a profile for each time that the job was handed to it.
    for job_id, covered_s, cpu_time_s, gpu_efficiency in _rows(
        runs, Coalesce("scheduled_as", "job"), *Profile._fields
    ):
        later = found.get(job_id, Profile(gpu_efficiency=gpu_efficiency))
        found[job_id] = later._replace(
            covered_s=later.covered_s + covered_s, cpu_time_s=later.cpu_time_s + cpu_time_s
        )
    return found


def _records(job: JobRow, holds: Sequence[Hold], profile: Profile) -> Iterator[Record]:
    """A try waits from the job's submission or not-before time, or else from its last try's end."""
    node_s = sum(hold.held_s * len(node_names(hold.nodes)) for hold in holds)
    all_cpu_s = sum(hold.held_s * hold.cpus for hold in holds)
    covered = min(profile.covered_s / node_s, 1) if node_s else 0
    ready_at = max(job.submitted_at, job.not_before or job.submitted_at).timestamp()
    for hold in holds:
        cpu_s, gpu_s = hold.held_s * hold.cpus, hold.held_s * hold.gpus
        cpu_measured_s, cpu_used_s = cpu_s, hold.cpu_time_s
        if cpu_used_s is None:
            cpu_measured_s = cpu_s * covered
            cpu_used_s = profile.cpu_time_s * cpu_s / all_cpu_s if all_cpu_s else 0
        gpu_measured_s = 0 if profile.gpu_efficiency is None else gpu_s * covered
        amounts = Amounts(
            *(cpu_s, gpu_s, cpu_measured_s, gpu_measured_s, cpu_used_s),
            gpu_used_s=gpu_measured_s * (profile.gpu_efficiency or 0),
            starts=hold.is_first_part,
            wait_s=max(hold.start - ready_at, 0) if hold.is_first_part else 0,
        )
        end = max(hold.start, hold.end)
        yield Record(
            hold.pool_id, job.holder, hold.nodes, hold.start, end, np.array(amounts, float)
        )
        ready_at = max(ready_at, end)


def _rows(rows: QuerySet[Any], *columns: Any) -> list[Any]:
    return list(rows.values_list(*columns))
