"""Submitting jobs, and the rules that a new or changed job must meet."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils import timezone

from core.access import is_admin
from core.errors import Conflict, ItemErrors
from datasets.models import Dataset
from scheduler import access
from scheduler.models import Event, EventKind, Job, Pool, Submission
from scheduler.services import reasons, wakeups
from scheduler.services.locks import lock_pools


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    pool: Pool
    command: str = ""
    name: str = ""
    workdir: str = ""
    env: dict[str, str] = field(default_factory=dict)
    priority: int = 0
    nodes: int = 1
    cpus: int = 1
    memory_mb: int | None = None
    gpus: int = 0
    time_limit_s: int | None = None
    profile_interval_s: int | None = 1
    dataset: str = ""
    held: bool = False


def submit(
    specs: Sequence[JobSpec], *, by: User, idempotency_key: str = "", at: datetime | None = None
) -> list[Job]:
    """Queue all of the jobs or none."""
    check_count(len(specs))
    with transaction.atomic():
        if not idempotency_key:
            return _queue(specs, by, at or timezone.now())
        fingerprint = _fingerprint(specs)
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


def check_count(count: int) -> None:
    limit = settings.SHUNTER_MAX_SUBMISSION
    if not 0 < count <= limit:
        raise ValidationError(f"A submission holds from 1 to {limit:,} jobs, not {count:,}.")


def check_may_submit(user: User, pools: Sequence[Pool]) -> None:
    if is_admin(user):
        return
    allowed = set(access.pools_open_to(user).values_list("pk", flat=True))
    for pool in pools:
        if pool.pk not in allowed:
            groups = ", ".join(group.name for group in pool.groups.all())
            raise PermissionDenied(f"Only members of {groups} may submit to {pool.name}.")


def check_datasets(jobs: Sequence[Job]) -> None:
    if missing := {job.dataset for job in jobs if job.dataset}:
        missing -= set(Dataset.objects.filter(name__in=missing).values_list("name", flat=True))
    if wrong := {n: job.dataset for n, job in enumerate(jobs) if job.dataset in missing}:
        hint = "There is no dataset called {!r}."
        raise ItemErrors({n: {"dataset": hint.format(name)} for n, name in wrong.items()})


def faults(job: Job, by: User, *, check_priority: bool = True) -> dict[str, str]:
    found = {}
    if job.pool.is_lease and job.command.strip():
        found["command"] = f"{job.pool.name} is a lease pool, which runs no command."
    if not job.pool.is_lease and not job.command.strip():
        found["command"] = f"Say what to run: {job.pool.name} is a worker pool."
    if check_priority and job.priority > job.pool.max_priority and not is_admin(by):
        found["priority"] = f"The most that you may ask in {job.pool} is {job.pool.max_priority}."
    return found


def _queue(specs: Sequence[JobSpec], by: User, now: datetime) -> list[Job]:
    jobs = [_draft(spec, by, now) for spec in specs]
    by_pool: defaultdict[Pool, list[Job]] = defaultdict(list)
    for job in jobs:
        by_pool[job.pool].append(job)

    check_may_submit(by, list(by_pool))
    if wrong := {n: found for n, job in enumerate(jobs) if (found := faults(job, by))}:
        raise ItemErrors(wrong)
    check_datasets(jobs)
    _check_room(by, len(jobs))

    for pool in sorted(by_pool, key=lambda pool: pool.pk):
        if (drafts := reasons.at_once(pool, by_pool[pool])).rows:
            lock_pools(pool.pk)
            for index, reason in drafts.save().items():
                by_pool[pool][index].reason = reason
        wakeups.wake_pool(pool.pk)
    Job.objects.bulk_create(jobs)
    Event.objects.bulk_create(
        Event(job=job, at=now, kind=EventKind.SUBMITTED, by=by, text=f"Submitted to {job.pool}")
        for job in jobs
    )
    return jobs


def _draft(spec: JobSpec, by: User, now: datetime) -> Job:
    job = Job(**vars(spec), owner=by, submitted_at=now, effective_priority=spec.priority)
    # Browsers and Windows editors add these, and neither bash nor a shebang survives them.
    job.command = spec.command.removeprefix("\ufeff").replace("\r\n", "\n")
    job.memory_mb = spec.memory_mb or spec.pool.default_memory_mb
    job.renewed_at = timezone.now() if spec.pool.is_lease else None
    return job


def _check_room(user: User, more: int) -> None:
    limit = settings.SHUNTER_MAX_QUEUED_PER_USER
    if (
        not is_admin(user)
        and (queued := Job.objects.queued().filter(owner=user).count()) + more > limit
    ):
        raise ValidationError(f"You have {queued:,} jobs queued, and the limit is {limit:,}.")


def _fingerprint(specs: Sequence[JobSpec]) -> str:
    # Defaults are left out, so that a field added later does not change old fingerprints.
    plain = vars(JobSpec(pool=Pool()))
    given = [{k: v for k, v in vars(spec).items() if v != plain[k]} for spec in specs]
    return hashlib.sha256(json.dumps(given, sort_keys=True, default=str).encode()).hexdigest()
