"""Submitting jobs and arrays."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from core import sql
from core.errors import Conflict, ItemErrors
from scheduler.models import Job, JobArray, Pool, Submission
from scheduler.queries import run_times
from scheduler.sbatch import directives
from scheduler.services import (
    array_indexes,
    awaited_jobs,
    changes,
    lifecycle,
    reasons,
    rules,
    scripts,
    shapes,
    uploads,
)
from scheduler.services.job_spec import STORED, JobSpec
from scheduler.services.locks import lock_pools

MAX_DEPENDENCIES = 1_000_000
"""The limit for one submission, counting each job of an array."""


def submit(
    specs: Sequence[JobSpec],
    *,
    by: User,
    idempotency_key: str = "",
    at: datetime | None = None,
    asked: Sequence[Mapping[str, Any]] = (),
) -> list[Job]:
    """Queue all of the jobs or none. An array's first job stands for it in the answer.

    `asked` has the fields from which the specs were made. A repeat is told by those, since a
    script's lines can give another spec a moment later.
    """
    rules.check_count(len(specs))
    with transaction.atomic():
        if not idempotency_key:
            return _queue(specs, by, at or timezone.now())
        fingerprint = _fingerprint(asked or list(map(vars, specs)))
        submission, is_new = Submission.objects.get_or_create(
            owner=by, key=idempotency_key, defaults={"fingerprint": fingerprint}
        )
        if submission.fingerprint != fingerprint:
            raise Conflict("This Idempotency-Key has been used for a different submission.")
        if not is_new:
            return Job.objects.described().in_order_of(submission.job_ids)
        jobs = _queue(specs, by, at or timezone.now())
        submission.job_ids = [job.pk for job in jobs]
        submission.save(update_fields=["job_ids"])
        return jobs


class Drafts(NamedTuple):
    """A submission that has passed every check, and is not stored."""

    firsts: list[Job]
    """A job for each spec. That of an array is its first."""
    indexes: dict[int, array_indexes.Indexes]
    """Those of each array, by the place of its spec."""
    own_dependencies: dict[int, list[sql.Row]]
    """Likewise, the columns in which an array's later jobs differ from its first."""


def drafts(specs: Sequence[JobSpec], by: User, now: datetime) -> Drafts:
    firsts, indexes = _checked_jobs(specs, by, now), _indexes(specs)
    sizes = _sizes(firsts, indexes)
    _check_dependencies(sum(len(j.after) * size for j, size in zip(firsts, sizes, strict=True)))
    rules.check_queued_limit(by, sum(sizes))
    own_dependencies = {
        n: awaited_jobs.add_same_index(n, firsts[n], spec.after_same_index, indexes.get(n))
        for n, spec in enumerate(specs)
        if spec.after_same_index
    }
    return Drafts(firsts, indexes, own_dependencies)


def _sizes(firsts: Sequence[Job], indexes: Mapping[int, array_indexes.Indexes]) -> list[int]:
    return [len(indexes[n].numbers) if n in indexes else 1 for n in range(len(firsts))]


def _checked_jobs(specs: Sequence[JobSpec], by: User, now: datetime) -> list[Job]:
    jobs, dependencies = [], 0
    blank = _columns(Job(owner=by, submitted_at=now, queued_since=now))
    for number, spec in enumerate(specs):
        jobs.append(job := _draft(number, spec, blank, by))
        _check_dependencies(dependencies := dependencies + len(job.after))
    rules.check_may_submit(by, list({job.pool: None for job in jobs}))
    if wrong := {n: found for n, job in enumerate(jobs) if (found := rules.faults(job, by))}:
        raise ItemErrors(wrong)
    rules.check_datasets(jobs)
    uploads.check_named_by(jobs, by)
    rules.check_dependencies(jobs)
    run_times.set_expected(jobs)
    return jobs


def _queue(specs: Sequence[JobSpec], by: User, now: datetime) -> list[Job]:
    if any(spec.after_same_name for spec in specs):
        awaited_jobs.lock_names(by, len(specs))
    firsts, indexes, _ = checked = drafts(specs, by, now)

    by_pool: defaultdict[Pool, list[Job]] = defaultdict(list)
    for job in firsts:
        by_pool[job.pool].append(job)
    for pool in sorted(by_pool, key=lambda pool: pool.pk):
        if (refusals := reasons.immediate(pool, by_pool[pool])).rows:
            lock_pools(pool.pk)
            for index, reason in refusals.save_whole().items():
                by_pool[pool][index].reason = reason

    for number, array in indexes.items():
        firsts[number].array = JobArray.objects.create(
            size=len(array.numbers),
            cap=array.cap,
            min_index=array.numbers[0],
            max_index=array.numbers[-1],
            index_step=array.step,
        )
        firsts[number].array_index = array.numbers[0]
    scripts.store_large_ones(firsts, _sizes(firsts, indexes))
    _announce(_insert(*checked), by, now)
    return firsts


def _insert(
    firsts: list[Job],
    indexes: Mapping[int, array_indexes.Indexes],
    own_dependencies: Mapping[int, Sequence[sql.Row]],
) -> dict[int, Pool]:
    """Store the jobs and the rest of their arrays, in order. Returns each new job's pool."""
    pools: dict[int, Pool] = {}
    stored = 0
    for number, array in indexes.items():
        sql.insert_instances(firsts[stored : number + 1])
        stored = number + 1
        row = _columns(first := firsts[number])
        del row["id"]
        rows = [row | {"array_index": index} for index in array.numbers[1:]]
        for each, own in zip(rows, own_dependencies.get(number, ()), strict=False):
            each.update(own)
        pools |= dict.fromkeys(sql.insert(Job, rows), first.pool)
        assert first.array
        first.array.first_job = first.pk
        first.array.save(update_fields=["first_job"])
    sql.insert_instances(firsts[stored:])
    return dict(sorted((pools | {job.pk: job.pool for job in firsts}).items()))


def _announce(pools: Mapping[int, Pool], by: User, now: datetime) -> None:
    by_pool: defaultdict[Pool, list[int]] = defaultdict(list)
    for job_id, pool in pools.items():
        by_pool[pool].append(job_id)
    for pool, job_ids in by_pool.items():
        event = {"pool_id": pool.pk, "at": now, "text": f"Submitted to {pool}"}
        lifecycle.create(dict.fromkeys(job_ids, event), by=by)
        changes.record_jobs(pool.pk, job_ids)


def _columns(job: Job) -> dict[str, Any]:
    return {field.attname: vars(job)[field.attname] for field in Job._meta.concrete_fields}


def _draft(number: int, spec: JobSpec, blank: sql.Row, by: User) -> Job:
    job = Job(*blank.values())  # type: ignore[misc]  # Five times as quick as by keyword.
    job.owner = by
    for name in STORED:
        setattr(job, name, getattr(spec, name))
    job.effective_priority = spec.priority
    # Browsers and Windows editors add these, and neither bash nor a shebang survives them.
    job.command = spec.command.removeprefix("\ufeff").replace("\r\n", "\n")
    job.renewed_at = timezone.now() if spec.pool.kind.is_renewed else None
    for array_id in set(spec.after_arrays):
        if not (ids := list(Job.objects.filter(array=array_id).values_list("pk", flat=True))):
            raise ItemErrors({number: {"after_arrays": f"There is no array {array_id}."}})
        job.after = [*job.after, *ids]
    if spec.after_same_name:
        awaited_jobs.add_same_name(job)
    # Its lines are not read, but a script that was written for Slurm needs Slurm's variables.
    if spec.sbatch is None and directives.has_any(job.command):
        job.sbatch = {}
    rules.apply_defaults(job)
    if job.exclusive:
        shapes.fill_nodes(job)
    return job


def _indexes(specs: Sequence[JobSpec]) -> dict[int, array_indexes.Indexes]:
    found, count = {}, len(specs)
    for number, spec in enumerate(specs):
        if spec.array:
            try:
                numbers, cap = array_indexes.read(spec.array, limit=settings.SHUNTER_MAX_SUBMISSION)
            except ValueError as error:
                raise ItemErrors({number: {"array": str(error)}}) from None
            cap = 1 if spec.after_same_name else spec.array_cap or cap
            found[number] = array_indexes.Indexes(numbers, cap)
            rules.check_count(count := count + len(numbers) - 1)
        elif spec.array_cap:
            raise ItemErrors({number: {"array_cap": "Only an array has a cap. Give `array` too."}})
    return found


def _check_dependencies(count: int) -> None:
    if count > MAX_DEPENDENCIES:
        raise ValidationError(
            f"A submission holds at most {MAX_DEPENDENCIES:,} dependencies. Let one job wait for "
            "the many, and the others for that one."
        )


def _fingerprint(specs: Sequence[Mapping[str, Any]]) -> str:
    # Defaults are left out, so that a field added later does not change old fingerprints.
    plain = vars(JobSpec(pool=Pool()))
    given = [{k: v for k, v in spec.items() if v != plain[k]} for spec in specs]
    return hashlib.sha256(json.dumps(given, sort_keys=True, default=str).encode()).hexdigest()
